#include "results/target_outcome.h"

#include <array>
#include <nlohmann/json.hpp>

namespace dyno {

std::string_view name_of(TargetStatus status) {
  return std::array{"not-run", "met", "missed"}.at(static_cast<size_t>(status));
}

Json target_to_json(const TargetOutcome& target) {
  Json json = {{"name", target.name},           {"test", target.test},
               {"shape", target.shape},         {"origin", target.origin},
               {"unit", target.unit.name()},    {"limit", target.limit},
               {"status", target.status.name()}};
  if (!target.result.empty()) json["result"] = target.result;
  if (target.value) json["value"] = *target.value;
  if (target.ceiling) json["ceiling"] = *target.ceiling;
  json["ruled_out"] = target.ruled_out;
  json["marginal"] = target.marginal;
  return json;
}

TargetOutcome target_from_json(const Json& json) {
  return {.name = json.at("name"),
          .test = json.at("test"),
          .shape = json.at("shape"),
          .origin = json.at("origin"),
          .unit = OpenEnum<Unit>::parse(json.at("unit").get<std::string>()),
          .limit = json.at("limit"),
          .status = OpenEnum<TargetStatus>::parse(json.at("status").get<std::string>()),
          .result = json.value("result", ""),
          .value = number_in(json, "value"),
          .ceiling = number_in(json, "ceiling"),
          .ruled_out = json.at("ruled_out"),
          .marginal = json.at("marginal")};
}

}  // namespace dyno
