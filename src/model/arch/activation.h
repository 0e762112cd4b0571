#pragma once

namespace dyno {

// How a gated FFN combines its gate and up projections. The last is gpt-oss's:
// min(gate, 7) * sigmoid(1.702 * min(gate, 7)) * (clamp(up, -7, 7) + 1).
enum class GateActivation { kSilu, kGeluTanh, kClampedSwiglu };

}  // namespace dyno
