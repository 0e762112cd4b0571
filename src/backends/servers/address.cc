#include "backends/servers/address.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/json.h"
#include "base/net/http.h"
#include "base/net/url.h"
#include "base/os/environment.h"
#include "base/text.h"

namespace dyno {
namespace {

constexpr double kDiscoverySeconds = 2;
// These are the default ports of older and newer llama-server builds, of vLLM and of LM Studio.
constexpr int kUsualPorts[] = {8080, 9931, 8000, 1234};

std::string_view without_quotes(std::string_view text) {
  constexpr std::string_view kPadding = " \t\r\n\"'";
  const size_t first = text.find_first_not_of(kPadding);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(kPadding) + 1 - first);
}

}  // namespace

// libcurl cannot parse this, because OLLAMA_HOST need not be a URL: Ollama accepts an empty host
// and an IPv6 address without brackets, and ignores an invalid port.
std::string ollama_url(std::string_view host) {
  host = without_quotes(host);
  std::string scheme = "http";
  int64_t port = 11434;
  if (const size_t end = host.find("://"); end != std::string_view::npos) {
    scheme = to_lower(host.substr(0, end));
    port = scheme == "https" ? 443 : 80;
    host.remove_prefix(end + 3);
  }
  const std::string_view path = host.substr(std::min(host.find('/'), host.size()));
  std::string name(host.substr(0, host.size() - path.size()));
  if (std::count(name.begin(), name.end(), ':') > 1 &&
      name.find_first_of("[@") == std::string::npos) {
    name = "[" + name + "]";
  }
  if (const size_t colon = name.rfind(':');
      colon != std::string::npos && name.find_first_of("]@", colon) == std::string::npos) {
    const int64_t given = parse_integer(name.substr(colon + 1)).value_or(0);
    if (given > 0 && given <= 65535) port = given;
    name.erase(colon);
  }
  // The server reads the same variable, where these mean "listen on every address".
  if (name.empty() || name == "0.0.0.0") name = "127.0.0.1";
  if (name == "[::]") name = "[::1]";
  return server_url(fmt::format("{}://{}:{}{}", scheme, name, port, path));
}

std::string server_url(std::string_view text) {
  std::string url(trim(text));
  if (url.find_first_of("@?") != std::string::npos) {
    throw UsageError(
        "a server's URL is stored with the results, so it may hold no user, password or query. Put "
        "a key in LLM_DYNO_API_KEY.");
  }
  if (url.empty()) {
    throw UsageError("a server needs its URL, as in --backend openai=http://127.0.0.1:8080.");
  }
  if (url.find("://") == std::string::npos) url.insert(0, "http://");
  for (const std::string_view ending : {"/", "/completions", "/chat", "/v1", "/"}) {
    while (url.ends_with(ending)) url.erase(url.size() - ending.size());
  }
  return url;
}

std::vector<std::string> discovery_urls() {
  std::vector<std::string> urls;
  if (const std::string chosen = environment_variable("LLM_DYNO_SERVERS"); !chosen.empty()) {
    for (const std::string_view url : split(chosen, ',')) {
      if (!trim(url).empty() && trim(url) != "none") urls.push_back(server_url(url));
    }
    return urls;
  }
  urls.push_back(ollama_url(environment_variable("OLLAMA_HOST")));
  for (const int port : kUsualPorts) {
    std::string url = fmt::format("http://127.0.0.1:{}", port);
    if (url != urls.front()) urls.push_back(std::move(url));
  }
  return urls;
}

std::vector<std::string> discover_servers(const std::vector<std::string>& urls) {
  // Anything may listen on these ports, so no key goes to them.
  const auto ask = [](const std::string& url) {
    try {
      return parse_json(fetch({url}, Deadline(kDiscoverySeconds)).body);
    } catch (const Timeout&) {
      return Json();
    }
  };
  std::vector<std::string> found;
  for (const std::string& url : urls) {
    const Json models = ask(url + "/v1/models");
    if (!models.contains("data") && !models.contains("error")) continue;
    const bool is_ollama = !text_in(ask(url + "/api/version"), "version").empty() &&
                           ask(url + "/api/ps").contains("models");
    const std::string refusal = text_in(member(models, "error"), "type");
    if (is_ollama || models.contains("data") || refusal == "authentication_error" ||
        refusal == "unavailable_error" || text_in(models, "error") == "Unauthorized") {
      found.push_back((is_ollama ? "ollama=" : "openai=") + url);
    }
  }
  return found;
}

int port_of(std::string_view url) {
  return origin_of(std::string(url)).value_or(UrlOrigin{}).port;
}

std::string api_key_for(const std::string& url) {
  constexpr std::pair<std::string_view, const char*> kServices[] = {
      {"api.openai.com", "OPENAI_API_KEY"}, {"ollama.com", "OLLAMA_API_KEY"}};
  std::string key = environment_variable("LLM_DYNO_API_KEY");
  const UrlOrigin origin = origin_of(url).value_or(UrlOrigin{});
  for (const auto& [service, variable] : kServices) {
    if (key.empty() && origin.scheme == "https" && origin.host == service && origin.port == 443) {
      key = environment_variable(variable);
    }
  }
  return std::string(trim(key));
}

}  // namespace dyno
