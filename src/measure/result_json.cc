#include "measure/result_json.h"

#include <nlohmann/json.hpp>

namespace dyno {

Json properties_to_json(const Properties& properties) {
  Json object = Json::object();
  for (const auto& property : properties) {
    std::visit([&](const auto& value) { object[property.first] = value; }, property.second);
  }
  return object;
}

Properties properties_from_json(const Json& object) {
  Properties properties;
  for (const auto& [key, value] : object.items()) {
    if (value.is_number_integer()) properties[key] = value.get<int64_t>();
    if (value.is_number_float()) properties[key] = value.get<double>();
    if (value.is_boolean()) properties[key] = value.get<bool>();
    if (value.is_string()) properties[key] = value.get<std::string>();
  }
  return properties;
}

void to_json(Json& json, const Result& result) {
  json = {{"id", result.id},
          {"kind", result.kind},
          {"backend", result.backend},
          {"label", result.label},
          {"device", result.device},
          {"model", result.model},
          {"test", result.test},
          {"depth", result.depth},
          {"settings", properties_to_json(result.settings)},
          {"basis", result.basis},
          {"status", status_name(result.status)}};
  if (result.status != Status::kOk) json["reason"] = result.reason;
  json["unit"] = result.unit;
  if (result.value) json["value"] = *result.value;
  if (result.interval) {
    json["low"] = result.interval->low;
    json["high"] = result.interval->high;
  }
  json["samples"] = result.samples;
  if (result.ceiling) json["ceiling"] = *result.ceiling;
  Json& warnings = json["warnings"] = Json::array();
  for (const Warning& warning : result.warnings) {
    warnings.push_back({{"code", warning.code}, {"message", warning.message}});
  }
}

void from_json(const Json& json, Result& result) {
  const auto text = [&](const char* key) { return json.at(key).get<std::string>(); };
  const auto number = [&](const char* key) -> std::optional<double> {
    if (!json.contains(key)) return std::nullopt;
    return json.at(key).get<double>();
  };
  result = {.id = text("id"),
            .kind = text("kind"),
            .backend = text("backend"),
            .label = text("label"),
            .device = text("device"),
            .model = text("model"),
            .test = text("test"),
            .depth = json.at("depth").get<int64_t>(),
            .settings = properties_from_json(json.at("settings")),
            .basis = text("basis"),
            .status = parse_status(text("status")),
            .reason = json.value("reason", ""),
            .unit = text("unit"),
            .value = number("value"),
            .samples = json.at("samples").get<std::vector<double>>(),
            .ceiling = number("ceiling")};
  if (const auto low = number("low")) result.interval = {*low, json.at("high").get<double>()};
  for (const Json& warning : json.at("warnings")) {
    result.warnings.push_back(
        {warning.at("code").get<std::string>(), warning.at("message").get<std::string>()});
  }
}

void to_json(Json& json, const Run& run) {
  json = {{"id", run.id},
          {"command", run.command},
          {"started", run.started},
          {"arguments", run.arguments},
          {"complete", run.complete},
          {"machine", properties_to_json(run.machine)}};
}

void from_json(const Json& json, Run& run) {
  json.at("id").get_to(run.id);
  json.at("command").get_to(run.command);
  json.at("started").get_to(run.started);
  json.at("arguments").get_to(run.arguments);
  json.at("complete").get_to(run.complete);
  run.machine = properties_from_json(json.at("machine"));
}

Json run_document(const Run& run) {
  return {{"schema", kResultSchema}, {"run", run}, {"results", run.results}};
}

}  // namespace dyno
