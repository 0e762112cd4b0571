#include "engine/cpu/cpu_device.h"

#include <algorithm>
#include <deque>

#include "base/arithmetic.h"
#include "base/units.h"
#include "engine/cpu/attention.h"
#include "engine/cpu/feed_forward.h"

namespace dyno {
namespace {

// Hands out parts of large buffers, so that huge pages are shared and not rounded up one by one.
class Arena {
 public:
  uint8_t* take(int64_t bytes) {
    bytes = round_up<int64_t>(bytes, 64);
    if (buffers_.empty() || used_ + bytes > buffers_.back().size()) {
      buffers_.emplace_back(std::max(bytes, kGibibyte));
      used_ = 0;
    }
    return buffers_.back().bytes() + std::exchange(used_, used_ + bytes);
  }

 private:
  std::vector<PageBuffer> buffers_;
  int64_t used_ = 0;
};

class CpuDevice final : public Device {
 public:
  CpuDevice(const KernelSet& kernels, int threads, const std::vector<int>& cpus)
      : workers_(kernels, threads, cpus) {}

  float* allocate(int64_t floats) override {
    return reinterpret_cast<float*>(activations_.take(floats * int64_t{sizeof(float)}));
  }

  void write(std::span<const float> host, float* device) override {
    std::copy(host.begin(), host.end(), device);
  }

  void read(const float* device, std::span<float> host) override {
    std::copy_n(device, host.size(), host.begin());
  }

  const Matrix* upload(const Tensor& tensor) override {
    cpu::PackedMatrix& matrix = matrices_.emplace_back(tensor, workers_.kernels());
    matrix.pack(tensor, weights_.take(matrix.bytes()), workers_.pool());
    return &matrix;
  }

  Cache* create_cache(const CacheShape& shape) override {
    cpu::BlockCache& cache = caches_.emplace_back(shape, workers_.kernels());
    cache.data = activations_.take(cache.bytes());
    return &cache;
  }

  void project(const Input& input, std::span<const Projection> projections) override {
    inputs_.reset(input);
    for (const Projection& projection : projections) {
      const cpu::PackedMatrix& matrix = cpu::packed(projection.matrix);
      batch_.add({.weights = {&matrix, inputs_.rows_for(matrix)},
                  .tokens = input.tokens,
                  .bias = projection.bias,
                  .outputs = projection.output,
                  .accumulate = projection.accumulate});
    }
    batch_.run();
  }

  void attend(const AttentionStep& step, Cache& cache) override {
    attention_.run(step, static_cast<cpu::BlockCache&>(cache));
  }

  void feed_forward(const Input& input, const FeedForward& weights, float* sums) override {
    feed_forward_.run(input, weights, sums);
  }

 private:
  cpu::Workers workers_;
  Arena weights_;
  Arena activations_;
  std::deque<cpu::PackedMatrix> matrices_;
  std::deque<cpu::BlockCache> caches_;
  cpu::PreparedInputs inputs_{workers_};
  cpu::ProductBatch batch_{workers_};
  cpu::FeedForwardRunner feed_forward_{workers_, inputs_, batch_};
  cpu::AttentionRunner attention_{workers_};
};

}  // namespace

std::unique_ptr<Device> make_cpu_device(const KernelSet& kernels, int threads,
                                        const std::vector<int>& cpus) {
  return std::make_unique<CpuDevice>(kernels, threads, cpus);
}

}  // namespace dyno
