#include "backends/runtime_backend.h"

#include "backends/runtime_catalog.h"
#include "backends/runtime_identity.h"
#include "base/text.h"

namespace dyno {
namespace {

class RuntimeBackend final : public Backend {
 public:
  // A manifest without a folder stands for the best runtime of its backend.
  explicit RuntimeBackend(Manifest manifest) : manifest_(std::move(manifest)) {}

  std::string kind() const override { return manifest_.backend; }
  Properties settings() const override { return {}; }

  void prepare(const Deadline& /*deadline*/) override {
    if (manifest_.folder.empty()) manifest_ = choose_runtime(kind());
    verify_runtime(manifest_);
  }

  int64_t memory_elsewhere_bytes(const Deadline& /*deadline*/) override { return 0; }

  Round run_round(const Workload& workload, const Deadline& deadline) override {
    RuntimeProcess runtime(manifest_, deadline);
    const RuntimeIdentity identity = identify(runtime, manifest_, deadline);
    const auto loaded =
        runtime.ask<protocol::Loaded>(protocol::Load{workload.model.string(), workload.threads,
                                                     to_lower(type_name(workload.kv_type)),
                                                     workload.context(), workload.lora.string()},
                                      deadline);
    Round round;
    round.device = identity.described.device;
    round.settings = identity.settings;
    round.loaded = identity.sha256_by_file;
    round.warnings = identity.warnings();
    round.load_ms = loaded.load_ms;
    round.upload_ms = loaded.upload_ms;
    round.first_forward_ms = loaded.first_forward_ms;
    for (const SpeedTest& test : workload.tests()) {
      const auto measured = runtime.ask<protocol::Measured>(
          protocol::Measure{test.is_prefill(), test.tokens, test.depth}, deadline);
      round.tokens_per_second.push_back(test.tokens / measured.seconds);
      if (!workload.profile) continue;
      const protocol::Profile request{test.is_prefill(), test.tokens, test.depth};
      round.seconds_by_operation.push_back(
          runtime.ask<protocol::Profiled>(request, deadline).seconds_by_operation);
    }
    round.peak_memory_bytes = runtime.finish(deadline).peak_resident_bytes;
    return round;
  }

 private:
  Manifest manifest_;
};

}  // namespace

std::unique_ptr<Backend> make_runtime_backend(const std::string& kind) {
  return std::make_unique<RuntimeBackend>(Manifest{.backend = kind});
}

std::unique_ptr<Backend> make_runtime_backend(const Manifest& manifest) {
  return std::make_unique<RuntimeBackend>(manifest);
}

}  // namespace dyno
