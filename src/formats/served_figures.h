#pragma once

#include <functional>
#include <optional>
#include <set>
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

// The figures of a file's JSON reports. A log may print the same runs too.
class SavedFigures {
 public:
  // `rounding` says how far printing may have moved a result's value.
  SavedFigures(const std::vector<Result>& saved, double (*rounding)(const Result&));

  // Removes the results from `first` on if every one of them was saved. Another run may match in a
  // figure or two by chance.
  void drop_if_saved(std::vector<Result>& results, size_t first) const;

 private:
  std::set<std::pair<std::string, double>> figures_;
  double (*rounding_)(const Result&);
};

}  // namespace dyno
