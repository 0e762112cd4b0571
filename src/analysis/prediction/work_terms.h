#pragma once

#include <functional>

#include "model/cost/cost.h"
#include "results/result.h"
#include "results/speed_test.h"

// A pass, as the amounts that its time is taken to be a weighted sum of. docs/predicting.md lists
// them.
namespace dyno {

// By name: a group, or a group and a type, as in "blocks/q4_0".
using Terms = std::map<std::string, double>;

// Whether a device holds a layer's routed experts, or else its other tensors. The head is the
// layer after the last.
using Holds = std::function<bool(int layer, bool routed)>;

// Of a whole prompt, or of the average decode step, for one sequence. Without `holds`, all of it.
Terms count_terms(const CostModel& cost, const SpeedTest& test, const Holds& holds = {});

std::string term_group(const std::string& name);
double sum_of_group(const Terms& terms, std::string_view group);

// A result keeps its terms among its metrics, so that it can be explained, and calibrate a
// prediction, without its model.
void store_terms(const Terms& terms, Result& result);
Terms stored_terms(const Result& result);

}  // namespace dyno
