#pragma once

#include <string>
#include <vector>

#include "base/error.h"
#include "base/files.h"

// The GGUF models that are already on this machine.
namespace dyno {

struct LibraryModel {
  std::string name;
  std::string source;  // folder, huggingface, llama.cpp, lmstudio or ollama.
  Path path;           // Of the first shard.
  std::string repository{};
  int64_t bytes = 0;  // Of all shards.
  int64_t shards = 1;
};

class ModelNotFound : public Error {
 public:
  using Error::Error;
};

Path hugging_face_home();
Path hugging_face_cache();

// Split files once, and a file that several links lead to once for each source.
std::vector<LibraryModel> list_library();

// By its whole name or else by a part, in any letter case. Throws UsageError with the matches if
// there are several, and ModelNotFound with the nearest names if there is none.
LibraryModel find_in_library(std::string_view name, const std::vector<LibraryModel>& library);

}  // namespace dyno
