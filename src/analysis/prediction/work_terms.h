#pragma once

#include <functional>
#include <map>
#include <string>

#include "model/cost/cost.h"
#include "results/result.h"
#include "results/speed_test.h"

// The time of a forward pass is modelled as a weighted sum of amounts of work, which are its terms.
// docs/predicting.md describes them.
namespace dyno {

// These are the groups of terms.
namespace term {
inline constexpr const char* kWeights = "weights";          // It counts bytes of weights read.
inline constexpr const char* kBlocks = "blocks";            // It counts matmul ops on small blocks.
inline constexpr const char* kSuperblocks = "superblocks";  // It counts those on 256-weight blocks.
inline constexpr const char* kFloats = "floats";            // It counts those on float weights.
inline constexpr const char* kExperts = "experts";          // It counts those in routed experts.
inline constexpr const char* kCache = "cache";              // It counts bytes of KV cache read.
inline constexpr const char* kAttention = "attention";      // It counts attention's operations.
inline constexpr const char* kRows = "rows";                // It counts matmul outputs.
inline constexpr const char* kLayers = "layers";            // It counts layers, for their overhead.
inline constexpr const char* kRouters = "routers";          // It counts layers that have experts.
inline constexpr const char* kUnpacked = "unpacked";  // It counts weights that are read in place.
}  // namespace term

// A term's name is its group, or its group and a tensor type, as in "blocks/q4_0".
using Terms = std::map<std::string, double>;

// Tells whether a device holds a layer's routed experts, or, without `routed`, its other tensors.
// The LM head counts as the layer after the last.
using Holds = std::function<bool(int layer, bool routed)>;

// Counts the work of a whole prompt, or of the average decode step, for one sequence. With `holds`,
// it counts only the part that one device does.
Terms count_terms(const CostModel& cost, const SpeedTest& test, const Holds& holds = {});

std::string term_group(const std::string& name);
double sum_of_group(const Terms& terms, std::string_view group);

// A speed keeps its terms among its metrics. It can then be explained, and can calibrate a
// prediction, when its model is gone.
Properties terms_as_metrics(const Terms& terms);
void store_terms(const Terms& terms, Result& result);
bool has_stored_terms(const Result& result);
Terms stored_terms(const Result& result);

}  // namespace dyno
