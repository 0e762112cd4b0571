#include "backends/runtime_backend.h"

#include "backends/runtime_catalog.h"
#include "backends/runtime_process.h"
#include "base/text.h"

namespace dyno {
namespace {

class RuntimeBackend final : public Backend {
 public:
  explicit RuntimeBackend(std::string kind) : kind_(std::move(kind)) {}

  std::string kind() const override { return kind_; }
  Properties settings() const override { return {}; }

  void prepare(const Deadline& /*deadline*/) override {
    manifest_ = choose_runtime(kind_);
    verify_runtime(manifest_);
  }

  int64_t memory_elsewhere_bytes(const Deadline& /*deadline*/) override { return 0; }

  Round run_round(const Workload& workload, const Deadline& deadline) override {
    RuntimeProcess runtime(manifest_, deadline);
    const auto loaded = runtime.ask<protocol::Loaded>(
        protocol::Load{workload.model.string(), workload.threads,
                       to_lower(type_name(workload.kv_type)), workload.context()},
        deadline);
    Round round;
    round.device = loaded.device;
    round.settings = {{"instruction_set", loaded.instruction_set},
                      {"runtime", manifest_.id},
                      {"runtime_version", manifest_.version}};
    round.load_ms = loaded.load_ms;
    round.upload_ms = loaded.upload_ms;
    round.first_forward_ms = loaded.first_forward_ms;
    for (const SpeedTest& test : workload.tests()) {
      const auto measured = runtime.ask<protocol::Measured>(
          protocol::Measure{test.is_prefill(), test.tokens, test.depth}, deadline);
      round.tokens_per_second.push_back(test.tokens / measured.seconds);
    }
    round.peak_memory_bytes = runtime.finish(deadline).peak_resident_bytes;
    return round;
  }

 private:
  std::string kind_;
  Manifest manifest_;
};

}  // namespace

std::unique_ptr<Backend> make_runtime_backend(const std::string& kind) {
  return std::make_unique<RuntimeBackend>(kind);
}

}  // namespace dyno
