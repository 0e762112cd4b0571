#pragma once

#include <string>
#include <vector>

#include "base/error.h"
#include "base/os/files.h"

// The GGUF models that are already on this machine.
namespace dyno {

struct LibraryModel {
  std::string name;
  std::string source;  // This is folder, huggingface, llama.cpp, lmstudio or ollama.
  Path path;           // For a split model, this is the first shard.
  std::string repository{};
  int64_t bytes = 0;  // This is the total over all shards.
  int64_t shards = 1;
};

class ModelNotFound : public Error {
 public:
  using Error::Error;
};

struct LibraryContents {
  std::vector<LibraryModel> models;
  // These files are named like a draft or an importance matrix, but have the header of a model.
  // Only a whole name finds one.
  std::vector<LibraryModel> doubtful;
  // These entries are not GGUF models. Each comes with a message that says what it is.
  std::vector<std::pair<LibraryModel, std::string>> refused;
};

Path hugging_face_home();

// Returns the cache that downloads go to. It has the hub's layout, and llama.cpp uses it too.
Path download_cache();

// Searches all the usual folders. A split model is listed once, and a file that several links lead
// to is listed once for each source.
LibraryContents scan_library();

// Returns only the `models` of scan_library().
std::vector<LibraryModel> list_library();

// Lists the models of one repository in the caches that have the hub's layout.
std::vector<LibraryModel> list_cached_repository(std::string_view repository);

}  // namespace dyno
