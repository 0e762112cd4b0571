#pragma once

#include "base/net/http.h"
#include "base/os/files.h"

namespace dyno {

struct Download {
  HttpRequest request;
  std::string title;
  Path path;
  int64_t bytes;
  std::string sha256;
  std::string access_advice;  // This tells the user what to do if the server denies access.
};

// Downloads the file unless it exists. It appears under its name only once it is complete and its
// SHA-256 matches. Until then it is kept as NAME.incomplete, from which a later call resumes.
void download(const Download& job);

}  // namespace dyno
