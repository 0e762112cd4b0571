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
#include "backends/speculation.h"
#include "base/clock.h"
#include "base/os/files.h"
#include "base/reporter.h"
#include "hardware/energy/meter.h"
#include "hardware/load.h"
#include "model/cost/model_layout.h"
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
  Path lora{};      // This is a LoRA adapter, or empty.
  Path profiles{};  // Our kernels' tuning profiles are here. If it is empty, plans are heuristic.
  bool profile = false;  // If set, our engine runs each test again and times each operation.
  int64_t weight_limit_bytes = kNoWeightLimit;  // This gives our CPU kernels their ModelLayout.

  // If these are given, llama.cpp and Ollama take them in place of `threads` and `kv_type`.
  std::optional<EngineSettings> settings{};

  // If set, reads memory for so many seconds and returns bytes per second. A backend that can pause
  // a decode test calls it between the slices.
  std::function<std::optional<double>(double seconds)> sample_bandwidth{};

  // For a chat session, this is the length that one conversation may reach, and there are no tests.
  // `parallels` then gives the number of conversations.
  int chat_context = 0;

  bool is_chat() const { return chat_context > 0; }
  std::vector<SpeedTest> tests() const;
  // Gives the largest number of KV cache positions that any test fills in one sequence.
  int context() const;
  // Gives the largest number of parallel sequences in any test.
  int sequences() const;
};

// Which of two agreeing sources gave a server's speed.
enum class RateSource { kServerClock, kStream, kDifference };

// A server's requests for one test of one round.
struct RequestLog {
  std::vector<std::string> faults;  // These say why each discarded attempt was discarded.
  std::vector<double> first_token_ms;
  std::vector<double> total_ms;
  std::vector<double> gaps_ms;  // These are the times between streamed pieces of text.
  std::optional<double> prompt_tokens;
  std::optional<double> cached_tokens;
  std::optional<RateSource> source;
  double drafted_tokens = 0;  // This and the next count speculative decoding's tokens.
  double accepted_tokens = 0;
  bool were_queued = false;  // One request began only after another had ended.
  bool counts_are_estimates = false;
  TimeSpan timed_span;  // The server did the test's work, and no other, in this time.
};

// One sample of everything, from one fresh process. What a backend cannot tell is absent.
struct Round {
  std::string device;
  Location location;
  Properties settings;
  // If our CPU kernels held the weights, this gives the ModelLayout in which they did.
  std::optional<int64_t> weight_limit_bytes;
  std::optional<double> load_ms;
  std::optional<double> upload_ms;
  std::optional<double> first_forward_ms;
  std::optional<double> peak_memory_bytes;
  // The speeds are in the order of Workload::tests(). One is absent if the backend cannot run that
  // test, or if none of a server's replies could be used.
  std::vector<std::optional<double>> tokens_per_second;
  // A server gives one of these for each test, in the same order.
  std::vector<RequestLog> requests;
  // This is keyed by the test's index, and then by the operation's name.
  std::map<size_t, std::map<std::string, double>> seconds_by_operation;
  Sha256ByFile loaded;
  std::vector<Warning> warnings;
  // This is the memory bandwidth, in bytes per second, during or just after the test of each index.
  std::map<size_t, double> paired_bandwidths;
  // These say when the work of the test of each index was done, and the power that it took.
  std::map<size_t, std::vector<TimeSpan>> timed_spans;
  std::map<size_t, PowerReading> power;
  Disturbance disturbance;

  bool ran_on_local_cpu() const { return std::holds_alternative<OnLocalCpu>(location); }
};

class ServerApi;

// How much a server can hold. What it does not say is absent.
struct ServerRoom {
  enum class Context {
    kOwn,     // Each slot has a context of this length.
    kShared,  // The slots may have to share it.
    kGiven,   // We give each session what it needs, up to this length for each conversation.
  };

  std::optional<int> context{};
  std::optional<int> slots{};
  Context kind = Context::kOwn;
};

// A server that has the model loaded, and takes chat requests for as long as this object lives.
class ChatSession {
 public:
  virtual ~ChatSession() = default;

  virtual ServerApi& api() = 0;
  virtual ServerRoom room() const = 0;
  // Says where and how the model runs. It has no speeds.
  virtual Round setup() const = 0;
  // Throws, with the end of its log, if a server that we started has ended.
  virtual void require_running() {}
};

// What a backend is made with, beside its spec.
struct BackendContext {
  bool named;  // The user named the backend, instead of leaving it to discovery.
  Reporter& reporter;
};

// An engine that can be timed. Its calls throw Unavailable, Timeout or Error. registry.h shows how
// to add one.
class Backend {
 public:
  explicit Backend(BackendSpec spec) : spec_(std::move(spec)) {}
  virtual ~Backend() = default;

  const BackendSpec& spec() const { return spec_; }
  std::string kind() const { return spec_.kind; }
  std::string name() const { return spec_.name(); }
  Capabilities capabilities() const { return spec_.capabilities(); }

  // Makes the same backend with our plug-in loaded, or gives null if its kind has no such twin.
  // `source` is the llama.cpp source that the user named, or empty.
  virtual std::unique_ptr<Backend> with_plugin(const Path& /*source*/,
                                               Reporter& /*reporter*/) const {
    return nullptr;
  }
  virtual bool uses_plugin() const { return false; }
  // Gives the runtime that tunes plans for it, if it runs our kernels. Call prepare() first.
  virtual std::optional<Runtime> tuning_runtime() const { return std::nullopt; }
  // Says which processes do its work, so that they are not mistaken for other load.
  virtual Workers workers() { return {}; }
  // Gives what is known without running it, and tells it from others of its kind.
  virtual Properties settings() const { return spec_.identifying_settings(); }
  // Lists the models of a server that has its own.
  virtual std::vector<std::string> served_models(const Deadline& /*deadline*/) { return {}; }
  // Checks that it can be run at all. Call it before any of the functions below.
  virtual void prepare(const ModelSource& source, const Deadline& deadline) = 0;
  // Says how much of a model it can keep outside this host's RAM, on GPUs or on other hosts.
  virtual int64_t memory_elsewhere_bytes(const Deadline& /*deadline*/) { return 0; }
  // Whether it may put any of the model on a GPU.
  virtual bool may_use_gpu() const { return !capabilities().is_cpu_only(); }
  // Whether a workload's settings may hold this one.
  virtual bool takes(const EngineSetting& /*setting*/) const { return false; }
  // Gives the settings that the user's command fixes, which a recommended command must repeat.
  virtual EngineSettings fixed_settings() const { return {}; }

  // Lists the kinds of speculation that a workload's settings may ask for.
  virtual std::vector<Speculation> speculations() const { return {}; }
  // Gives the command that serves the model with the workload's settings, if we start its server.
  virtual std::optional<std::string> serve_command(const Workload& /*workload*/,
                                                   std::optional<int> /*context*/) const {
    return std::nullopt;
  }

  virtual Round run_round(const Workload& workload, const Deadline& deadline) = 0;

  // By default it throws Unavailable.
  virtual std::unique_ptr<ChatSession> open_chat(const Workload& workload,
                                                 const Deadline& deadline);

  // Generates the greedy continuation of each prompt. By default it throws Unavailable.
  virtual std::vector<std::string> complete(const Workload& workload,
                                            const std::vector<std::string>& prompts, int max_tokens,
                                            const Deadline& deadline);
  // Scores a text, for its perplexity. By default it throws Unavailable.
  virtual protocol::Scored score(const Workload& workload, const protocol::Score& request,
                                 const Deadline& deadline);

 private:
  BackendSpec spec_;
};

}  // namespace dyno
