#include "runtime/cpu_server.h"

#include <iostream>
#include <string>

#include "base/error.h"
#include "base/system.h"
#include "runtime/cpu_probe.h"
#include "runtime/engine_service.h"
#include "runtime/kernel_service.h"

namespace dyno {
namespace {

#if defined(__clang__)
constexpr const char* kCompiler = "Clang " __clang_version__;
#else
constexpr const char* kCompiler = "GCC " __VERSION__;
#endif

#if defined(__OPTIMIZE__) && !defined(DYNO_SANITIZE)
constexpr bool kOptimized = true;
#else
constexpr bool kOptimized = false;
#endif

void send(const protocol::Message& message) {
  std::cout << protocol::encode(message) << std::endl;
}

// A call operator for each request.
class Server {
 public:
  explicit Server(const KernelSet& (*choose_kernels)()) : kernels_(choose_kernels) {}

  protocol::Message operator()(const protocol::Describe& /*request*/) const {
    const std::vector<Path> libraries = loaded_libraries();
    return protocol::Described{machine_.cpu_name,
                               kernels_().name,
                               kCompiler,
                               DYNO_BUILD_TYPE,
                               kOptimized,
                               executable_path().string(),
                               {libraries.begin(), libraries.end()}};
  }
  protocol::Message operator()(const protocol::Load& request) {
    return engine_.load(request, kernels_());
  }
  protocol::Message operator()(const protocol::Measure& request) {
    return engine_.measure(request);
  }
  protocol::Message operator()(const protocol::Profile& request) {
    return engine_.profile(request);
  }
  protocol::Message operator()(const protocol::Prepare& request) {
    return cases_.prepare(request, kernels_());
  }
  protocol::Message operator()(const protocol::Sample& request) { return cases_.sample(request); }
  protocol::Message operator()(const protocol::Generate& request) {
    return engine_.generate(request, kernels_(),
                            [](std::string text) { send(protocol::Text{std::move(text)}); });
  }
  protocol::Message operator()(const protocol::Probe& request) const {
    return protocol::Probed{probe_cpu(machine_, request.most_buffer_bytes)};
  }
  template <class Other>
  protocol::Message operator()(const Other& /*message*/) const {
    throw Error("the runtime was sent a message that is not a request");
  }

 private:
  const KernelSet& (*kernels_)();
  Machine machine_ = survey_machine();
  EngineService engine_{machine_};
  KernelService cases_{machine_.placement.cpus};
};

void serve(Server& server) {
  send(protocol::Hello{protocol::kVersion});
  for (std::string line; std::getline(std::cin, line);) {
    try {
      send(std::visit(server, protocol::decode(line)));
    } catch (const Unavailable& failure) {
      send(protocol::Failure{"unavailable", failure.what()});
    } catch (const std::exception& failure) {
      send(protocol::Failure{"error", failure.what()});
    }
  }
}

}  // namespace

int serve_cpu_requests(const KernelSet& (*choose_kernels)()) {
  try {
    Server server(choose_kernels);
    serve(server);
    return 0;
  } catch (const std::exception& failure) {
    std::cerr << failure.what() << '\n';
    return 1;
  }
}

}  // namespace dyno
