#include "backends/llama_server/private_server.h"

#include <random>

#include "backends/servers/server_api.h"
#include "base/error.h"
#include "base/os/interrupt.h"
#include "base/os/local_port.h"
#include "base/os/process.h"
#include "base/text.h"
#include "base/units.h"

namespace dyno {
namespace {

// With these in the user's shell, the server would run another model, or be open to others.
constexpr const char* kVariablesOfOurs[] = {
    "LLAMA_ARG_MODEL",         "LLAMA_ARG_MODEL_URL",     "LLAMA_ARG_DOCKER_REPO",
    "LLAMA_ARG_HF_REPO",       "LLAMA_ARG_HF_FILE",       "LLAMA_ARG_MODELS_DIR",
    "LLAMA_ARG_MODELS_PRESET", "LLAMA_ARG_API_PREFIX",    "LLAMA_ARG_API_KEY_FILE",
    "LLAMA_ARG_SSL_KEY_FILE",  "LLAMA_ARG_SSL_CERT_FILE", "LLAMA_ARG_CONNECT"};

std::string random_key() {
  std::random_device entropy;
  return fmt::format("{:08x}{:08x}{:08x}{:08x}", entropy(), entropy(), entropy(), entropy());
}

ProcessCommand private_command(PrivateLlamaServer::Launch launch, int port,
                               const std::string& key) {
  for (const char* name : kVariablesOfOurs) unset_environment_variable(name);
  launch.arguments.insert(launch.arguments.end(),
                          {"--host", "127.0.0.1", "--port", std::to_string(port)});
  // In ik_llama.cpp variables override flags, and a container may have its own.
  launch.variables.insert({{"LLAMA_ARG_HOST", "127.0.0.1"},
                           {"LLAMA_ARG_PORT", std::to_string(port)},
                           {"LLAMA_API_KEY", key}});
  if (!launch.reads_key_variable) {
    launch.arguments.insert(launch.arguments.end(), {"--api-key", key});
  }
  return launch.command.with(launch.arguments, launch.variables);
}

std::string loopback_url(int port) {
  return fmt::format("http://127.0.0.1:{}", port);
}

}  // namespace

PrivateLlamaServer::PrivateLlamaServer(const BackendSpec& spec, const Launch& launch,
                                       Reporter& reporter, const Deadline& deadline)
    : port_(free_local_port()), key_(random_key()), process_(private_command(launch, port_, key_)) {
  try {
    await_health(deadline);
  } catch (const Timeout&) {
    const bool is_contained = launch.command.workers() == Workers::Kind::kContainer;
    throw Timeout("{}",
                  explain(fmt::format(
                      "was not ready within {} s{}", format_number(deadline.allowed_seconds()),
                      is_contained ? ". A container must share this host's network" : "")));
  }
  load_ms_ = since_start_.milliseconds();
  client_ = make_server_backend(spec, make_private_api(loopback_url(port_), key_, reporter));
  client_->prepare(ModelSource("", ""), deadline);
  start_log_ = process_.log();
}

// While it loads, the server answers 503, or nothing at all.
void PrivateLlamaServer::await_health(const Deadline& deadline) {
  constexpr double kPollSeconds = 0.02;
  while (true) {
    HttpExchange health{{.url = loopback_url(port_) + "/health", .bearer = key_}};
    run_exchanges({&health, 1}, deadline);
    if (health.succeeded()) return;
    if (process_.has_ended()) {
      throw Error("{}", explain(process_.stop().describe() + " before it was ready"));
    }
    pause_for(kPollSeconds);
  }
}

void PrivateLlamaServer::require_running() {
  // Its connections close a moment before its exit can be seen.
  constexpr double kExitSeconds = 0.3;
  pause_for(kExitSeconds);
  if (process_.has_ended()) throw Error("{}", explain(process_.stop().describe()));
}

std::string PrivateLlamaServer::explain(std::string_view problem) const {
  constexpr size_t kShownLines = 8;
  const std::string ending = last_lines(process_.log(), kShownLines);
  if (ending.empty()) return std::string(problem);
  return fmt::format("{}. Its log ends:\n{:.2000}", problem, redacted(ending, key_));
}

}  // namespace dyno
