#include "model/library/hub_access.h"

#include <fmt/format.h>

#include "base/os/environment.h"
#include "base/reporter.h"
#include "base/text.h"
#include "base/units.h"
#include "model/library/model_library.h"

namespace dyno {
namespace {

constexpr std::string_view kPublicHub = "https://huggingface.co";

std::string endpoint_in(const char* variable) {
  std::string url(trim(environment_variable(variable)));
  while (url.ends_with('/')) url.pop_back();
  return url;
}

// Returns the file in which `hf auth login` saves the token.
Path token_file() {
  const std::string chosen = environment_variable("HF_TOKEN_PATH");
  return chosen.empty() ? hugging_face_home() / "token" : expand_home(chosen);
}

}  // namespace

HubAccess::HubAccess(Reporter& reporter) : reporter_(&reporter) {
  const std::string mirror = endpoint_in("HF_ENDPOINT");
  endpoint_ = mirror.empty() ? kPublicHub : mirror;
  bool is_hugging_face = true;
  // As in llama.cpp, MODEL_ENDPOINT comes first. It may name another service, such as ModelScope.
  if (const std::string other = endpoint_in("MODEL_ENDPOINT"); !other.empty()) {
    is_hugging_face = other == mirror || other == kPublicHub;
    endpoint_ = other;
    endpoint_variable_ = "MODEL_ENDPOINT";
  }
  choose_token(is_hugging_face);
}

void HubAccess::choose_token(bool is_hugging_face) {
  const bool is_local = is_loopback_url(endpoint_);
  if (!is_hugging_face && !is_local) {
    access_advice_ =
        "A Hugging Face token is not sent to MODEL_ENDPOINT. If that host may have yours, name it "
        "in HF_ENDPOINT too.";
    return;
  }
  token_ = trim(environment_variable("HF_TOKEN"));
  std::string origin = "HF_TOKEN";
  if (token_.empty() && !is_local && !to_lower(endpoint_).starts_with("https://")) {
    access_advice_ = "A saved token is not sent over plain HTTP. Use HTTPS, or set HF_TOKEN.";
    return;
  }
  if (token_.empty()) {
    origin = token_file().string();
    token_ = trim(decode_text_file(read_file(origin, kMebibyte).value_or("")));
  }
  access_advice_ =
      token_.empty()
          ? fmt::format("A private or gated repository needs a token, in HF_TOKEN or in {}.",
                        origin)
          : fmt::format(
                "A gated repository needs its licence accepted by the owner of the token in {}.",
                origin);
}

HttpRequest HubAccess::request_for(const std::string& path) const {
  return {
      .url = endpoint_ + path, .bearer = token_, .follows_redirects = true, .reporter = reporter_};
}

std::string HubAccess::shown_url() const {
  const size_t at = endpoint_.rfind('@');
  if (at == std::string::npos) return endpoint_;
  const size_t scheme_end = endpoint_.find("://");
  return endpoint_.substr(0, scheme_end < at ? scheme_end + 3 : 0) + endpoint_.substr(at + 1);
}

}  // namespace dyno
