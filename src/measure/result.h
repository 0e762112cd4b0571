#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "measure/statistics.h"

// What everything that measures produces. docs/results.md describes each field.
namespace dyno {

enum class Status { kOk, kUnavailable, kError, kTimeout, kSkipped };

std::string_view status_name(Status status);
Status parse_status(std::string_view name);  // One that is not known is an error.

using Property = std::variant<int64_t, double, bool, std::string>;
using Properties = std::map<std::string, Property>;

// Empty when the key is absent.
std::string property_text(const Properties& properties, const std::string& key);

struct Warning {
  std::string code;
  std::string message;
};

struct Result {
  std::string id{};
  std::string kind{};
  std::string backend{};
  std::string label{};
  std::string device{};
  std::string model{};
  std::string test{};
  int64_t depth = 0;
  Properties settings{};
  std::string basis = "measured";
  Status status = Status::kOk;
  std::string reason{};
  std::string unit{};
  std::optional<double> value{};
  std::optional<Interval> interval{};
  std::vector<double> samples{};
  std::optional<double> ceiling{};
  std::vector<Warning> warnings{};

  // Sets the value and its interval from the samples.
  void summarize();
};

struct Run {
  std::string id{};
  std::string command{};
  std::string started{};
  std::vector<std::string> arguments{};
  Properties machine{};
  bool complete = false;  // False while it runs, and for ever if it was interrupted.
  std::vector<Result> results{};

  // Replaces the results, and gives each an id under the run's.
  void set_results(std::vector<Result> latest);
};

}  // namespace dyno
