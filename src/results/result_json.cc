#include "results/result_json.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "results/device_figures.h"
#include "results/run_rows.h"

namespace dyno {
namespace {

// The label "baseline" stands for a saved baseline, unless this key says that a user chose it.
constexpr const char* kSavedBaselineKey = "saved_baseline";

void write_interval(const std::optional<Interval>& interval, Json& json) {
  if (!interval) return;
  json["low"] = interval->low;
  json["high"] = interval->high;
}

std::optional<Interval> read_interval(const Json& json) {
  if (!json.contains("low")) return std::nullopt;
  return Interval{json.at("low").get<double>(), json.at("high").get<double>()};
}

Json comparison_to_json(const Comparison& comparison) {
  Json json = {{"test", comparison.test},
               {"baseline", comparison.baseline},
               {"candidate", comparison.candidate},
               {"ratio", comparison.ratio}};
  write_interval(comparison.interval, json);
  json["verdict"] = verdict_name(comparison.verdict);
  if (!comparison.reason.empty()) json["reason"] = comparison.reason;
  json["threshold"] = comparison.threshold;
  json["rounds"] = comparison.rounds;
  json["paired"] = comparison.paired;
  json["confirmed"] = comparison.confirmed;
  return json;
}

Comparison comparison_from_json(const Json& json) {
  return {.test = json.at("test"),
          .baseline = json.at("baseline"),
          .candidate = json.at("candidate"),
          .ratio = json.at("ratio"),
          .interval = read_interval(json),
          .verdict = parse_verdict(json.at("verdict").get<std::string>()),
          .reason = json.value("reason", ""),
          .threshold = json.at("threshold"),
          .rounds = whole_number<int>(json.at("rounds")),
          .paired = json.at("paired"),
          .confirmed = json.at("confirmed")};
}

Json device_to_json(const DeviceFigures& device) {
  Json json = {{"label", device.label},
               {"name", device.name},
               {"memory_bytes", device.memory_bytes},
               {"unified", device.unified}};
  for (const auto& [key, value] : {std::pair{"p50_gbps", device.p50},
                                   {"p90_gbps", device.p90},
                                   {"noise_percent", device.noise_percent()},
                                   {"fp32_tflops", device.fp32},
                                   {"fp16_tflops", device.fp16},
                                   {"int8_tops", device.int8}}) {
    if (value) json[key] = *value;
  }
  if (!device.basis.empty()) json["basis"] = device.basis.name();
  json["measured"] = device.measured;
  return json;
}

void add_findings(const Run& run, Json& json) {
  for (const Comparison& comparison : run.comparisons) {
    json["comparisons"].push_back(comparison_to_json(comparison));
  }
  for (const TargetOutcome& target : run.targets) json["targets"].push_back(target_to_json(target));
  if (!run.differences.empty()) json["differences"] = run.differences;
  for (const Advice& advice : run.advice) {
    json["advice"].push_back(
        {{"code", advice.code.name()}, {"label", advice.label}, {"message", advice.message}});
  }
  if (!run.prediction.assumptions.empty()) json["assumptions"] = run.prediction.assumptions;
  if (run.bisection) json["bisect"] = *run.bisection;
}

}  // namespace

Json properties_to_json(const Properties& properties) {
  Json::object_t object;
  object.reserve(properties.size());
  for (const auto& property : properties) {
    // The keys are already distinct, and a look-up for each would take quadratic time.
    std::visit([&](const auto& value) { object.emplace_back(property.first, value); },
               property.second);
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
          {"kind", result.kind.name()},
          {"backend", result.backend},
          {"label", result.label},
          {"device", result.device},
          {"model", result.model},
          {"test", result.test.name()},
          {"depth", result.depth},
          {"settings", properties_to_json(result.settings)},
          {"basis", result.basis.name()},
          {"status", status_name(result.status)}};
  if (result.label == kBaselineLabel && !result.is_saved_baseline()) {
    json[kSavedBaselineKey] = false;
  }
  if (result.status != Status::kOk) json["reason"] = result.reason;
  json["unit"] = result.unit.name();
  if (result.value) json["value"] = *result.value;
  write_interval(result.interval, json);
  json["samples"] = result.samples;
  if (result.ceiling) json["ceiling"] = *result.ceiling;
  if (!result.metrics.empty()) json["metrics"] = properties_to_json(result.metrics);
  if (!result.source.empty()) json["source"] = result.source;
  Json& warnings = json["warnings"] = Json::array();
  for (const Warning& warning : result.warnings) {
    warnings.push_back({{"code", warning.code.name()}, {"message", warning.message}});
  }
}

void from_json(const Json& json, Result& result) {
  const auto text = [&](const char* key) { return json.at(key).get<std::string>(); };
  result = {.id = text("id"),
            .kind = OpenEnum<ResultKind>::parse(text("kind")),
            .backend = text("backend"),
            .label = text("label"),
            .role = text("label") == kBaselineLabel && json.value(kSavedBaselineKey, true)
                        ? Role::kSavedBaseline
                        : Role::kSubject,
            .device = text("device"),
            .model = text("model"),
            .test = TestName::parse(text("test")),
            .depth = whole_number<int64_t>(json.at("depth")),
            .settings = properties_from_json(json.at("settings")),
            .basis = OpenEnum<Basis>::parse(text("basis")),
            .status = parse_status(text("status")),
            .reason = json.value("reason", ""),
            .unit = OpenEnum<Unit>::parse(text("unit")),
            .value = number_in(json, "value"),
            .interval = read_interval(json),
            .samples = json.at("samples").get<std::vector<double>>(),
            .ceiling = number_in(json, "ceiling"),
            .metrics = properties_from_json(json.value("metrics", Json::object())),
            .source = text_in(json, "source")};
  for (const Json& warning : json.at("warnings")) {
    result.warnings.push_back({OpenEnum<WarningCode>::parse(warning.at("code").get<std::string>()),
                               warning.at("message").get<std::string>()});
  }
}

void to_json(Json& json, const Run& run) {
  json = {{"id", run.id},
          {"command", run.command.name()},
          {"started", run.started},
          {"arguments", run.arguments},
          {"complete", run.complete},
          {"machine", properties_to_json(run.machine)}};
  if (!run.baseline.empty()) json["baseline"] = properties_to_json(run.baseline);
  if (!run.loaded.empty()) json["loaded"] = run.loaded;
}

void from_json(const Json& json, Run& run) {
  json.at("id").get_to(run.id);
  run.command = OpenEnum<RunCommand>::parse(json.at("command").get<std::string>());
  json.at("started").get_to(run.started);
  json.at("arguments").get_to(run.arguments);
  json.at("complete").get_to(run.complete);
  run.machine = properties_from_json(json.at("machine"));
  run.baseline = properties_from_json(json.value("baseline", Json::object()));
  json.value("loaded", Json::object()).get_to(run.loaded);
  for (const Json& entry : json.value("comparisons", Json::array())) {
    run.comparisons.push_back(comparison_from_json(entry));
  }
  for (const Json& entry : json.value("targets", Json::array())) {
    run.targets.push_back(target_from_json(entry));
  }
  for (const Json& entry : json.value("advice", Json::array())) {
    run.advice.push_back({OpenEnum<AdviceCode>::parse(entry.at("code").get<std::string>()),
                          entry.at("label").get<std::string>(),
                          entry.at("message").get<std::string>()});
  }
  json.value("assumptions", Json::array()).get_to(run.prediction.assumptions);
  if (json.contains("bisect")) run.bisection = json.at("bisect").get<Bisection>();
}

void require_known_schema(const Json& document, std::string_view source) {
  if (number_in(document, "schema") > kResultSchema) {
    throw Error("{} is from a newer llm-dyno. Update llm-dyno to read it.", source);
  }
}

Json run_with_findings(const Run& run) {
  Json json = run;
  add_findings(run, json);
  return json;
}

Json result_rows_to_json(const Run& run) {
  Json rows = Json::array();
  for_each_result_row(run, [&](const Result& row) { rows.push_back(row); });
  return rows;
}

Json run_document(const Run& run) {
  Json json = {{"schema", kResultSchema}, {"run", run}, {"results", result_rows_to_json(run)}};
  if (run.command == RunCommand::kProbe) {
    for (const DeviceFigures& device : summarize_devices(run.results)) {
      json["devices"].push_back(device_to_json(device));
    }
  }
  add_findings(run, json);
  return json;
}

void for_each_row(const Run& run, const std::function<void(const Json&)>& take) {
  std::map<std::string_view, const Comparison*> comparisons;
  for (const Comparison& comparison : run.comparisons) {
    comparisons[comparison.candidate] = &comparison;
  }
  for_each_result_row(run, [&](const Result& result) {
    Json json = result;
    if (comparisons.contains(result.id)) {
      json["comparison"] = comparison_to_json(*comparisons.at(result.id));
    }
    for (const TargetOutcome& target : run.targets) {
      if (target.result == result.id) json["targets"].push_back(target_to_json(target));
    }
    take(json);
  });
}

}  // namespace dyno
