#include "runner/predict.h"

#include <nlohmann/json.hpp>

#include "backends/backend.h"
#include "backends/servers/address.h"
#include "backends/servers/ollama_header.h"
#include "base/progress.h"
#include "base/text.h"
#include "base/units.h"
#include "formats/mesh_llm.h"
#include "measure/result_json.h"
#include "model/hugging_face.h"
#include "model/model_library.h"
#include "runner/gpu_probe.h"
#include "runner/probe.h"
#include "runner/standing.h"
#include "store/result_store.h"

namespace dyno {
namespace {

constexpr int64_t kMostStoredSpeeds = 4000;
constexpr int64_t kLargestRigFileBytes = 16 * kMebibyte;

std::shared_ptr<const GgufModel> served_header(const std::string& name,
                                               const std::vector<EngineRecord>& engines) {
  std::vector<std::string> servers = discover_servers(discovery_urls());
  for (const EngineRecord& engine : engines) servers.push_back(engine.engine());
  for (const std::string& server : servers) {
    if (!server.starts_with("ollama=")) continue;
    if (auto header = header_from_ollama(ollama_url(server.substr(7)), name)) return header;
  }
  return nullptr;
}

// No weights are read, downloaded or written.
std::vector<ListedModel> list_models(const std::string& argument,
                                     const std::vector<EngineRecord>& engines) {
  std::error_code ignored;
  if (to_lower(argument).starts_with(kHuggingFacePrefix) &&
      !std::filesystem::exists(argument, ignored)) {
    return list_on_hugging_face(argument.substr(kHuggingFacePrefix.size()));
  }
  std::string name = argument;
  std::shared_ptr<const GgufModel> header;
  try {
    const auto source = std::make_shared<ModelSource>(argument);
    name = source->name();
    header = {source, source->header()};
  } catch (const ModelNotFound&) {
    header = served_header(argument, engines);
    if (!header) throw;
  }
  return {{name, argument, [header] { return header; }}};
}

std::vector<Result> predict_on_all(const ListedModel& model, const Rig& rig,
                                   const std::vector<EngineRecord>& engines,
                                   const PredictionRequest& request) {
  const std::shared_ptr<const GgufModel> header = model.read_header();
  std::vector<Result> all;
  for (const EngineRecord& engine : engines) {
    const std::vector<Result> own =
        predict_model({model.name, model.argument, *header}, rig, engine, request);
    all.insert(all.end(), own.begin(), own.end());
  }
  return all;
}

}  // namespace

Rig rig_of_probe(const std::vector<Result>& probed) {
  Rig rig{typical_host()};
  for (const DeviceFigures& figures : summarize_devices(probed)) {
    const std::optional<RigDevice> device = probed_device(figures);
    if (!device) continue;
    if (device->is_cpu()) {
      rig.host = *device;
    } else {
      rig.accelerators.push_back(*device);
    }
  }
  // llama.cpp leaves an integrated GPU alone where there is a card.
  if (!std::all_of(rig.accelerators.begin(), rig.accelerators.end(),
                   std::mem_fn(&RigDevice::is_unified))) {
    std::erase_if(rig.accelerators, std::mem_fn(&RigDevice::is_unified));
  } else if (!rig.accelerators.empty() && rig.host.is_stand_in) {
    rig.host.memory_bytes = rig.accelerators.front().memory_bytes;
  }
  return rig;
}

Rig rig_of_this_machine(const Machine& machine) {
  Rig rig = rig_of_probe(obtain_fingerprint(machine, Reprobe::kIfStale).fingerprint.results);
  rig.is_this_machine = true;
  rig.host.memory_bytes = free_memory_bytes();
  rig.host.rates.cache_bytes = machine.cache_bytes;
  rig.host.origin = "measured; the memory that is free now";
  return rig;
}

Rig rig_from_file(const Path& path) {
  const std::optional<std::string> bytes = read_file(path, kLargestRigFileBytes);
  if (!bytes) {
    throw Error("cannot read {}: {}. Give the output of 'llm-dyno probe --json'.", path.string(),
                describe_errno(errno));
  }
  const Json json = parse_json(decode_text_file(*bytes));
  if (json.is_discarded()) {
    throw Error("{} is not valid JSON. Save 'llm-dyno probe --json' again, and leave it unedited.",
                path.string());
  }
  require_known_schema(json, path.string());
  std::vector<Result> results;
  try {
    if (member(json, "results").is_array()) json["results"].get_to(results);
  } catch (const Json::exception&) {
    results.clear();
  }
  std::erase_if(results, [](const Result& result) { return result.kind != "probe"; });
  if (results.empty() && member(json, "gpus").is_array()) {
    results = imported_results(parse_mesh_llm(*bytes, path.string()), path);
  }
  Rig rig = rig_of_probe(results);
  if (rig.accelerators.empty() && rig.host.is_stand_in) {
    throw Error(
        "{} holds no fingerprint. Give the output of 'llm-dyno probe --json', or mesh-llm's "
        "benchmark-fingerprint.json.",
        path.string());
  }
  return rig;
}

std::vector<EngineRecord> stored_engine_records(const Machine& machine, const Run* before) {
  try {
    const auto is_this_machine = [&, current = machine.properties()](const Run& run) {
      if (before != nullptr && (run.id == before->id || run.started > before->started)) {
        return false;
      }
      return Fingerprint{"", run.machine, {}}.describes(current) &&
             property_text(run.machine, "gpus") == property_text(current, "gpus");
    };
    return gather_engine_records(
        ResultStore(ResultStore::default_path()).latest_speeds(kMostStoredSpeeds, is_this_machine),
        machine.placement.default_threads);
  } catch (const Error& failure) {
    print_warning(fmt::format("nothing is calibrated: {}", failure.what()));
    return {};
  }
}

EngineRecord find_engine(const std::string& name, const std::vector<EngineRecord>& stored) {
  const EngineRecord* of_that_kind = nullptr;
  for (const EngineRecord& record : stored) {
    if (record.engine() == name) return record;
    if (record.kind() == name && of_that_kind == nullptr) of_that_kind = &record;
  }
  return of_that_kind == nullptr ? EngineRecord(name) : *of_that_kind;
}

std::vector<EngineRecord> choose_engines(const std::vector<std::string>& named,
                                         const std::vector<EngineRecord>& stored, const Rig& rig) {
  std::vector<EngineRecord> engines;
  const auto add = [&](const std::string& name) {
    const EngineRecord engine = find_engine(name, stored);
    if (std::none_of(engines.begin(), engines.end(),
                     [&](const EngineRecord& one) { return one.engine() == engine.engine(); })) {
      engines.push_back(engine);
    }
  };
  for (const std::string& name : named) {
    const std::string kind = make_backend(name, /*named=*/true)->kind();
    add(kind + std::string(trim(name).substr(kind.size())));
  }
  if (!named.empty()) return engines;
  add(rig.is_this_machine && rig.accelerators.empty() ? "cpu" : "llama-bench");
  for (const EngineRecord& record : stored) add(record.engine());
  return engines;
}

std::vector<Result> predict_models(const std::vector<std::string>& arguments, const Rig& rig,
                                   const std::vector<EngineRecord>& engines,
                                   const PredictionRequest& request) {
  std::vector<std::vector<Result>> predicted;
  std::vector<Result> failures;
  const auto attempt = [&](const std::string& name, bool is_alone, const auto& step) {
    if (is_alone) return step();
    Standing standing;
    standing.attempt(step);
    if (standing.is_running()) return;
    failures.push_back({.kind = "predict",
                        .backend = engines.front().kind(),
                        .label = engines.front().engine(),
                        .model = name,
                        .test = "memory",
                        .basis = "estimated",
                        .status = Status::kError,
                        .reason = standing.reason,
                        .unit = "bytes"});
  };
  for (const std::string& argument : arguments) {
    std::vector<ListedModel> listed;
    attempt(argument, arguments.size() == 1, [&] { listed = list_models(argument, engines); });
    for (const ListedModel& model : listed) {
      attempt(model.name, arguments.size() == 1 && listed.size() == 1,
              [&] { predicted.push_back(predict_on_all(model, rig, engines, request)); });
    }
  }
  std::vector<Result> results = rank_predictions(std::move(predicted), request);
  results.insert(results.end(), failures.begin(), failures.end());
  return results;
}

}  // namespace dyno
