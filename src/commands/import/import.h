#pragma once

#include "base/os/files.h"
#include "results/result.h"

namespace dyno {

// Gathers results from other tools' files.
class Importer {
 public:
  // A file, every likely file under a folder, or "-" for standard input.
  void add(const std::string& argument);

  std::vector<Result> results;
  // One for each result. It is the same wherever the file lies and however it was saved.
  std::vector<std::string> fingerprints;
  int files = 0;                    // That gave results.
  std::vector<Path> passed_over;    // In a folder, and no benchmark's.
  std::vector<std::string> errors;  // Of what was named and could not be read.

 private:
  void add_folder(const Path& folder);
  bool add_file(const Path& path, const std::string& source);
};

}  // namespace dyno
