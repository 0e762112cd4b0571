#pragma once

#include "base/os/files.h"
#include "base/reporter.h"
#include "results/result.h"

namespace dyno {

// Gathers results from other tools' files.
class Importer {
 public:
  explicit Importer(Reporter& reporter) : reporter_(reporter) {}

  // Reads a file, every likely file under a folder, or standard input for "-".
  void add(const std::string& argument);

  std::vector<Result> results;
  // Each result has a hash of its content, by which a second import of it is recognised. The hash
  // does not depend on where the file lies or how it was saved.
  std::vector<std::string> fingerprints;
  int files = 0;                    // This counts the files that gave results.
  std::vector<Path> passed_over;    // These were in a folder, and hold no benchmark.
  std::vector<std::string> errors;  // Each is about a path that could not be read.

 private:
  void add_folder(const Path& folder);
  bool add_file(const Path& path, const std::string& source);

  Reporter& reporter_;
};

}  // namespace dyno
