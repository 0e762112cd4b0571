#pragma once

#include <string>
#include <vector>

#include "base/error.h"
#include "base/os/files.h"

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

struct LibraryContents {
  std::vector<LibraryModel> models;
  // Each is named like a draft or an importance matrix, but has the header of a model. Only its
  // whole name finds it.
  std::vector<LibraryModel> doubtful;
  // What is no GGUF model, with a message that says what it is.
  std::vector<std::pair<LibraryModel, std::string>> refused;
};

Path hugging_face_home();

// The cache that downloads go to, in the hub's layout. It is the one that llama.cpp would use.
Path download_cache();

// A split model appears once, and a file that several links lead to once for each source.
LibraryContents scan_library();

// The models of scan_library().
std::vector<LibraryModel> list_library();

// The models of one repository in the caches that have the hub's layout.
std::vector<LibraryModel> list_cached_repository(std::string_view repository);

}  // namespace dyno
