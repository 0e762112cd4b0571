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
  std::string access_advice;  // The next step if the server denies access.
};

// Does nothing if the file exists. It appears only whole and with its checksum; what has come so
// far is kept beside it, and a later call goes on from there.
void download(const Download& job);

}  // namespace dyno
