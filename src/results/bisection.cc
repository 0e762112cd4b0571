#include "results/bisection.h"

#include <array>
#include <nlohmann/json.hpp>

namespace dyno {
namespace {

Json commit_to_json(const Commit& commit) {
  return {{"commit", commit.hash}, {"subject", commit.subject}};
}

Commit commit_from_json(const Json& json) {
  return {json.at("commit"), json.at("subject")};
}

}  // namespace

std::string_view name_of(BisectStage stage) {
  return std::array{"ends", "search", "confirmation"}.at(static_cast<size_t>(stage));
}

std::string_view name_of(BisectFinding finding) {
  return std::array{"slow", "fast", "unsure", "skipped"}.at(static_cast<size_t>(finding));
}

void to_json(Json& json, const Bisection& bisection) {
  json = {{"good", bisection.good}, {"bad", bisection.bad}};
  if (const Commit* culprit = bisection.first_slower()) json["first_slower"] = culprit->hash;
  json["suspects"] = Json::array();
  for (const Commit& commit : bisection.suspects) {
    json["suspects"].push_back(commit_to_json(commit));
  }
  json["steps"] = Json::array();
  for (const BisectStep& step : bisection.steps) {
    json["steps"]
        .emplace_back(commit_to_json(step.commit))
        .update({{"stage", step.stage.name()},
                 {"finding", step.finding.name()},
                 {"result", step.result}});
    if (step.bad_ratio) json["steps"].back()["bad_ratio"] = *step.bad_ratio;
  }
}

void from_json(const Json& json, Bisection& bisection) {
  bisection = {json.at("good"), json.at("bad")};
  for (const Json& commit : json.at("suspects")) {
    bisection.suspects.push_back(commit_from_json(commit));
  }
  for (const Json& step : json.at("steps")) {
    bisection.steps.push_back(
        {OpenEnum<BisectStage>::parse(step.at("stage").get<std::string>()), commit_from_json(step),
         OpenEnum<BisectFinding>::parse(step.at("finding").get<std::string>()), step.at("result"),
         number_in(step, "bad_ratio")});
  }
}

}  // namespace dyno
