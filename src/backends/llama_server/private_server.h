#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "backends/backend.h"
#include "backends/llama_server/command.h"
#include "base/os/service_process.h"

namespace dyno {

// One llama-server process on a free loopback port, with a key that only we know. It ends with this
// object.
class PrivateLlamaServer {
 public:
  struct Launch {
    const LlamaServerCommand& command;
    std::vector<std::string> arguments;
    std::map<std::string, std::string> variables;
    bool reads_key_variable;  // Otherwise the key is among the arguments, where `ps` shows it.
  };

  // Starts it, and waits until it has loaded the model.
  PrivateLlamaServer(const BackendSpec& spec, const Launch& launch, Reporter& reporter,
                     const Deadline& deadline);

  // Gives the backend that sends it requests.
  Backend& client() { return *client_; }
  double load_ms() const { return load_ms_; }
  // Gives what it printed until it was ready.
  const std::string& start_log() const { return start_log_; }

  // Throws, with the end of its log, if it has ended.
  void require_running();
  ProcessExit stop() { return process_.stop(); }

 private:
  void await_health(const Deadline& deadline);
  std::string explain(std::string_view problem) const;

  int port_;
  std::string key_;
  Stopwatch since_start_;
  ServiceProcess process_;
  double load_ms_ = 0;
  std::string start_log_;
  std::unique_ptr<Backend> client_;
};

}  // namespace dyno
