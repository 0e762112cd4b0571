#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/clock.h"
#include "base/files.h"
#include "measure/result.h"
#include "measure/speed_test.h"
#include "model/tensor_type.h"

namespace dyno {

// One round's work: every prompt size and every generation size, at every depth.
struct Workload {
  Path model{};
  int threads = 1;
  TensorType kv_type = TensorType::kF16;
  std::vector<int> prompt_sizes{};
  std::vector<int> generation_sizes{};
  std::vector<int> depths{0};
  Path lora{};           // An adapter, if any.
  bool profile = false;  // Each test runs again, timed by operation, where the backend can.

  std::vector<SpeedTest> tests() const;
  int context() const;  // The most positions that any test fills.
};

// One sample of everything, from one fresh process. What a backend cannot tell is absent.
struct Round {
  std::string device;
  bool on_local_cpu = true;
  Properties settings;
  std::optional<double> load_ms;
  std::optional<double> upload_ms;
  std::optional<double> first_forward_ms;
  std::optional<double> peak_memory_bytes;
  std::vector<double> tokens_per_second;  // In the order of Workload::tests.
  std::vector<std::map<std::string, double>> seconds_by_operation;  // Likewise.
  Sha256ByFile loaded;
  std::vector<Warning> warnings;
};

// Its calls throw Unavailable, Timeout or Error.
class Backend {
 public:
  virtual ~Backend() = default;

  virtual std::string kind() const = 0;
  // What is known without running it, and tells it from others of its kind.
  virtual Properties settings() const = 0;
  // Checks that it can be run at all. Comes before the calls below.
  virtual void prepare(const Deadline& deadline) = 0;
  // The most of a model that it can keep outside this host's RAM: on GPUs or other hosts.
  virtual int64_t memory_elsewhere_bytes(const Deadline& deadline) = 0;
  virtual Round run_round(const Workload& workload, const Deadline& deadline) = 0;
};

// From the value of --backend. Throws UsageError.
std::unique_ptr<Backend> make_backend(const std::string& specification);

}  // namespace dyno
