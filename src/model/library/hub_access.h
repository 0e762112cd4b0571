#pragma once

#include <string>

#include "base/net/http.h"
#include "base/reporter.h"

namespace dyno {

// Where the model hub is, and the token that may be sent there, as the environment sets them.
class HubAccess {
 public:
  explicit HubAccess(Reporter& reporter);

  // `path` starts with a slash.
  HttpRequest request_for(const std::string& path) const;

  // Returns the hub's URL for messages, without any user name or password.
  std::string shown_url() const;
  // Returns the name of the environment variable that chooses the hub's URL.
  const char* endpoint_variable() const { return endpoint_variable_; }
  // Returns what the user can do when the hub denies access.
  const std::string& access_advice() const { return access_advice_; }

 private:
  void choose_token(bool is_hugging_face);

  Reporter* reporter_;
  const char* endpoint_variable_ = "HF_ENDPOINT";
  std::string endpoint_;
  std::string token_;
  std::string access_advice_;
};

}  // namespace dyno
