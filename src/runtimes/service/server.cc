#include <iostream>
#include <string>

#include "base/error.h"
#include "base/os/system.h"
#include "runtimes/service/engine_service.h"
#include "runtimes/service/kernel_service.h"
#include "runtimes/service/scoring.h"
#include "runtimes/service/tuning_service.h"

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
  std::cout << protocol::encode(message) << '\n' << std::flush;
}

// This visitor has a call operator for each kind of request.
class Server {
 public:
  explicit Server(std::function<std::unique_ptr<Provider>()> make_provider)
      : make_provider_(std::move(make_provider)) {}

  protocol::Message operator()(const protocol::Describe& /*request*/) {
    protocol::Described described = provider().describe();
    described.compiler = kCompiler;
    described.build_type = DYNO_BUILD_TYPE;
    described.optimized = kOptimized;
    described.executable = executable_path().string();
    for (const Path& library : loaded_libraries()) described.libraries.push_back(library.string());
    return described;
  }
  protocol::Message operator()(const protocol::Load& request) {
    return engine_.load(request, provider());
  }
  protocol::Message operator()(const protocol::Measure& request) {
    return engine_.measure(request);
  }
  protocol::Message operator()(const protocol::Profile& request) {
    return engine_.profile(request);
  }
  protocol::Message operator()(const protocol::Prepare& request) {
    return rested(cases_.prepare(request, provider()));
  }
  protocol::Message operator()(const protocol::Sample& request) {
    return rested(cases_.sample(request));
  }
  protocol::Message operator()(const protocol::Generate& request) {
    return engine_.generate(request,
                            [](std::string text) { send(protocol::Text{std::move(text)}); });
  }
  protocol::Message operator()(const protocol::Score& request) {
    return score_text(request, engine_.session());
  }
  protocol::Message operator()(const protocol::CountPlans& /*request*/) {
    return engine_.session().plans_used();
  }
  protocol::Message operator()(const protocol::Tune& request) {
    return tune_model(request, provider(), send);
  }
  protocol::Message operator()(const protocol::Profiles& request) {
    return manage_profiles(request, provider());
  }
  protocol::Message operator()(const protocol::Probe& request) {
    return protocol::Probed{provider().probe(request.most_buffer_bytes)};
  }
  protocol::Message operator()(const protocol::ReadMemory& request) {
    return provider().read_memory(request);
  }
  template <class Other>
  protocol::Message operator()(const Other& /*message*/) const {
    throw Error("the runtime was sent a message that is not a request");
  }

 private:
  Provider& provider() {
    if (!provider_) provider_ = make_provider_();
    return *provider_;
  }

  protocol::Measured rested(const protocol::Measured& measured) {
    provider().rest();
    return measured;
  }

  std::function<std::unique_ptr<Provider>()> make_provider_;
  std::unique_ptr<Provider> provider_;
  EngineService engine_;
  KernelService cases_;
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

int serve_requests(const std::function<std::unique_ptr<Provider>()>& make_provider) {
  try {
    Server server(make_provider);
    serve(server);
    return 0;
  } catch (const std::exception& failure) {
    std::cerr << failure.what() << '\n';
    return 1;
  }
}

}  // namespace dyno
