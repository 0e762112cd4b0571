// The cpu runtime: answers the host's requests, a JSON line each, until standard input ends.
#include <iostream>
#include <string>

#include "base/error.h"
#include "runtime/cpu_probe.h"
#include "runtime/engine_service.h"

namespace dyno {
namespace {

void send(const protocol::Message& message) {
  std::cout << protocol::encode(message) << std::endl;
}

protocol::Message answer(const protocol::Message& request, const Machine& machine,
                         EngineService& engine) {
  if (const auto* load = std::get_if<protocol::Load>(&request)) return engine.load(*load);
  if (const auto* measure = std::get_if<protocol::Measure>(&request)) {
    return engine.measure(*measure);
  }
  if (const auto* generate = std::get_if<protocol::Generate>(&request)) {
    return engine.generate(*generate,
                           [](std::string text) { send(protocol::Text{std::move(text)}); });
  }
  if (const auto* probe = std::get_if<protocol::Probe>(&request)) {
    return protocol::Probed{probe_cpu(machine, probe->most_buffer_bytes)};
  }
  throw Error("the runtime was sent a message that is not a request");
}

void serve() {
  const Machine machine = survey_machine();
  EngineService engine(machine);
  send(protocol::Hello{protocol::kVersion});
  for (std::string line; std::getline(std::cin, line);) {
    try {
      send(answer(protocol::decode(line), machine, engine));
    } catch (const Unavailable& failure) {
      send(protocol::Failure{"unavailable", failure.what()});
    } catch (const std::exception& failure) {
      send(protocol::Failure{"error", failure.what()});
    }
  }
}

}  // namespace
}  // namespace dyno

int main() {
  try {
    dyno::serve();
    return 0;
  } catch (const std::exception& failure) {
    std::cerr << failure.what() << '\n';
    return 1;
  }
}
