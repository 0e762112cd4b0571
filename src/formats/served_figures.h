#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "results/result.h"

// The results of a tool that puts a load on a server.
namespace dyno {

enum class Statistic { kMedian, kMean, kP90, kP95, kP99 };

// Gives a statistic of one latency in milliseconds, if the tool has it.
using LatencyReader = std::function<std::optional<double>(Statistic)>;

// Each of these adds a result that takes its tool, model and load from `load`.

// The value is the median, or else the mean. Tools print 0 for what they could not measure, and
// that adds nothing.
void add_latency(const Result& load, FixedTest test, const LatencyReader& read,
                 std::vector<Result>& results);

// A throughput is a sum over many requests. One that counts their prompts is no decode speed.
enum class CountedTokens { kOutput, kPromptAndOutput };
void add_throughput(const Result& load, CountedTokens counted, std::string_view cell,
                    std::vector<Result>& results);

// A log that has a tool's saved report and its printed one may have the same run twice. This adds
// the printed results that are not among the saved ones. `rounding` says how far printing may have
// moved a result's value.
void add_unless_saved(std::vector<Result> printed, double (*rounding)(const Result&),
                      std::vector<Result>& saved);

}  // namespace dyno
