#include "compute/engine/device.h"

#include <cmath>
#include <string_view>

#include "base/error.h"

namespace dyno {
namespace {

[[noreturn]] void refuse_operation(std::string_view operation) {
  throw Unavailable("this device has no kernel for {}. Use --backend cpu for it.", operation);
}

}  // namespace

void require_plain_experts(const FeedForward& weights) {
  if (weights.routing.scoring == RouterScoring::kSigmoid) refuse_operation("sigmoid routing");
  if (weights.routing.scale != 1) refuse_operation("scaled routing");
  if (weights.router_norm.weights != nullptr) refuse_operation("a router with its own norm");
  if (weights.shared.gate.matrix != nullptr) refuse_operation("shared experts");
}

void Device::read_logits(const float* device, std::span<float> host, float cap) {
  read(device, host);
  if (cap == 0) return;
  for (float& logit : host) logit = cap * std::tanh(logit / cap);
}

void Device::delta_net(const DeltaNetStep& /*step*/, const DevicePlan* /*plan*/) {
  refuse_operation("the gated delta net");
}

void Device::convolve(const ConvolutionStep& /*step*/) {
  refuse_operation("the gated delta net's convolution");
}

void Device::normalize_gated(const GatedNormStep& /*step*/) {
  refuse_operation("the gated norm");
}

void Device::gate(const GateStep& /*step*/) {
  refuse_operation("a gate outside an FFN");
}

void Device::add_and_scale(const ScaledSum& /*step*/) {
  refuse_operation("scaling activations");
}

}  // namespace dyno
