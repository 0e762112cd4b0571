#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "backends/engine_settings.h"
#include "backends/location.h"
#include "backends/runtime/runtime_process.h"
#include "backends/spec.h"
#include "base/clock.h"
#include "base/os/files.h"
#include "hardware/load.h"
#include "model/library/model_source.h"
#include "protocol/messages.h"
#include "results/result.h"
#include "results/speed_test.h"

namespace dyno {

// One round's work: every prompt size and every generation size, at every depth and for
// every number of parallel sequences.
struct Workload {
  Path model{};
  int threads = 1;
  TensorType kv_type = TensorType::kF16;
  std::vector<int> prompt_sizes{};
  std::vector<int> generation_sizes{};
  std::vector<int> depths{0};
  std::vector<int> parallels{1};
  bool machine_has_gpu = false;
  Path lora{};           // An adapter, if any.
  Path profiles{};       // The folder of our kernels' tuning profiles; empty for heuristic plans.
  bool profile = false;  // Each test runs again, timed by operation, where the backend can.

  // For llama.cpp or Ollama, in place of `threads` and `kv_type`.
  std::optional<EngineSettings> settings{};

  // If set, reads memory for so many seconds and returns bytes per second. A backend that can pause
  // a decode test calls it between the slices.
  std::function<std::optional<double>(double seconds)> sample_bandwidth{};

  std::vector<SpeedTest> tests() const;
  int context() const;    // The most positions that any test fills, in each sequence.
  int sequences() const;  // The most that any test has.
};

// Which of two agreeing sources gave a server's speed.
enum class RateSource { kServerClock, kStream, kDifference };

// A server's requests for one test of one round.
struct RequestLog {
  std::vector<std::string> faults;  // Of each attempt that was discarded.
  std::vector<double> first_token_ms;
  std::vector<double> total_ms;
  std::vector<double> gaps_ms;  // Between pieces of text.
  std::optional<double> prompt_tokens;
  std::optional<double> cached_tokens;
  std::optional<RateSource> source;
  double drafted_tokens = 0;  // By speculative decoding, as is the next.
  double accepted_tokens = 0;
  bool were_queued = false;  // One began only after another had ended.
  bool counts_are_estimates = false;
};

// One sample of everything, from one fresh process. What a backend cannot tell is absent.
struct Round {
  std::string device;
  Location location;
  bool on_local_cpu = true;
  std::string gpu;  // The runtime's name for it, if one GPU does all the work.
  // How much of the model is on local GPUs: as a share, or else by llama.cpp's settings.
  std::optional<double> gpu_share;
  std::optional<int> gpu_layers;
  int cpu_expert_layers = 0;
  Properties settings;
  std::optional<double> load_ms;
  std::optional<double> upload_ms;
  std::optional<double> first_forward_ms;
  std::optional<double> peak_memory_bytes;
  // In the order of Workload::tests. Absent where it cannot run one, or no reply could be used.
  std::vector<std::optional<double>> tokens_per_second;
  std::vector<RequestLog> requests;                                      // Likewise, from a server.
  std::map<size_t, std::map<std::string, double>> seconds_by_operation;  // By the test's index.
  Sha256ByFile loaded;
  std::vector<Warning> warnings;
  // The bytes per second that memory gave during a test or just after it, by the test's index.
  std::map<size_t, double> paired_bandwidths;
  Disturbance disturbance;

  bool ran_on_local_cpu() const { return std::holds_alternative<OnLocalCpu>(location); }
};

// Its calls throw Unavailable, Timeout or Error.
class Backend {
 public:
  explicit Backend(BackendSpec spec) : spec_(std::move(spec)) {}
  virtual ~Backend() = default;

  const BackendSpec& spec() const { return spec_; }
  std::string kind() const { return spec_.kind; }
  std::string name() const { return spec_.name(); }
  Capabilities capabilities() const { return spec_.capabilities(); }
  bool is_server() const { return capabilities().is_server; }

  // Makes the same backend with our plug-in loaded, or gives null if its kind has no such twin.
  virtual std::unique_ptr<Backend> with_plugin() const { return nullptr; }
  virtual bool uses_plugin() const { return false; }
  // The runtime that measures plans for it, if it runs our kernels. Comes after prepare().
  virtual std::optional<Runtime> tuning_runtime() const { return std::nullopt; }
  // Which processes do its work, so that they are not taken for other load.
  virtual Workers workers() { return {}; }
  // What is known without running it, and tells it from others of its kind.
  virtual Properties settings() const { return spec_.identifying_settings(); }
  // Checks that it can be run at all. Comes before the calls below.
  virtual void prepare(const ModelSource& source, const Deadline& deadline) = 0;
  // The most of a model that it can keep outside this host's RAM: on GPUs or other hosts.
  virtual int64_t memory_elsewhere_bytes(const Deadline& /*deadline*/) { return 0; }
  // Whether it may put any of the model on a GPU. Comes after prepare().
  virtual bool may_use_gpu() const { return !capabilities().is_cpu_only(); }
  // Whether a workload's settings may hold this one.
  virtual bool takes(const EngineSetting& /*setting*/) const { return false; }
  // What it runs with where those settings say nothing, and its server would not.
  virtual EngineSettings fixed_settings() const { return {}; }

  virtual Round run_round(const Workload& workload, const Deadline& deadline) = 0;

  // The likeliest continuation of each prompt. By default, these two throw Unavailable.
  virtual std::vector<std::string> complete(const Workload& workload,
                                            const std::vector<std::string>& prompts,
                                            int most_tokens, const Deadline& deadline);
  virtual protocol::Scored score(const Workload& workload, const protocol::Score& request,
                                 const Deadline& deadline);

 private:
  BackendSpec spec_;
};

// From the value of --backend, whether the user `named` it or it was found. Throws UsageError.
std::unique_ptr<Backend> make_backend(const std::string& specification, bool named);

// Values of --backend for our engine, llama-bench, and what else is installed or running here.
std::vector<std::string> find_backends();

}  // namespace dyno
