#pragma once

#include "compute/engine/cuda/prepared_rows.h"
#include "compute/engine/device.h"

namespace dyno::cuda {

class DeltaNetRunner {
 public:
  explicit DeltaNetRunner(Queue& queue) : queue_(queue) {}

  // `outputs` is reset to the step's outputs, and also gets them as bytes where it can.
  void run(const DeltaNetStep& step, PreparedRows& outputs);
  void convolve(const ConvolutionStep& step);
  void normalize_gated(const GatedNormStep& step, const ByteRows& bytes = {});

  // States are counted from the first sequence's, so that all layers have the same table.
  const int* table_of(std::span<const RecurrentRun> sequences);

 private:
  void launch_convolution(const DeltaArguments& task, std::span<const RecurrentRun> sequences);

  Queue& queue_;
  Scratch<float> convolved_{queue_.memory()};
  Scratch<float> gates_{queue_.memory()};
};

}  // namespace dyno::cuda
