// Registers the backends that are servers.
#include "backends/registry.h"
#include "backends/servers/address.h"
#include "backends/servers/private_ollama.h"
#include "backends/servers/server_api.h"
#include "base/os/environment.h"

namespace dyno {
namespace {

std::unique_ptr<Backend> make_ollama(const BackendSpec& spec, const BackendContext& context) {
  const std::string url = ollama_url(spec.value.value_or(environment_variable("OLLAMA_HOST")));
  return make_server_backend(spec, make_ollama_api(url, context));
}

std::unique_ptr<Backend> make_openai(const BackendSpec& spec, const BackendContext& context) {
  return make_server_backend(spec, make_openai_api(server_url(spec.value.value_or("")), context));
}

// Ollama speaks OpenAI's API too, so one search finds the servers of both kinds.
std::vector<BackendSpec> find_running_servers() {
  std::vector<BackendSpec> found;
  for (const std::string& text : discover_servers(discovery_urls())) {
    found.push_back(BackendSpec::parse(text));
  }
  return found;
}

const BackendRegistration kOllamaKind({
    .name = "ollama",
    .syntax = "ollama[=URL]",
    .value_key = setting_key::kUrl,
    .capabilities = {.is_server = true, .settings = SettingsFamily::kOllama},
    .make = make_ollama,
    .make_private = make_private_ollama_backend,
});

const BackendRegistration kOpenAiKind({
    .name = "openai",
    .syntax = "openai=URL",
    .value_key = setting_key::kUrl,
    .capabilities = {.is_server = true},
    .make = make_openai,
    .discover = find_running_servers,
});

}  // namespace
}  // namespace dyno
