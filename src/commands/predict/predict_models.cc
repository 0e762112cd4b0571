// Chooses the backends to predict each model on, and ranks the models.
#include <algorithm>

#include "analysis/prediction/assumptions.h"
#include "analysis/prediction/backend_support.h"
#include "analysis/prediction/catalogue.h"
#include "analysis/prediction/ranking.h"
#include "backends/registry.h"
#include "base/net/http.h"
#include "base/reporter.h"
#include "base/secrets.h"
#include "base/text.h"
#include "commands/predict/found_models.h"
#include "commands/predict/predict.h"
#include "model/library/file_role.h"

namespace dyno {
namespace {

void add_once(const EngineRecord& engine, std::vector<EngineRecord>& engines) {
  const auto is_same = [&](const EngineRecord& one) { return one.spec() == engine.spec(); };
  if (std::none_of(engines.begin(), engines.end(), is_same)) engines.push_back(engine);
}

// Unless the user says otherwise, the catalogue is ranked for chat at about twice reading speed.
constexpr int kCatalogueContext = 8192;
constexpr double kCatalogueSpeed = 10;

// Gathers the forecasts and the failures of one machine.
class MachineRanking {
 public:
  MachineRanking(const PredictionTarget& target, const PredictionRequest& request)
      : target_(target), request_(request) {}

  void add_model(const FoundModel& model, const GgufModel& header) {
    if (auto entry = predict(model, header, engines_for(model, header))) {
      entries.push_back(std::move(*entry));
    }
  }

  // Adds the model's best quant, on the first backend that runs it.
  void add_best_quant(const CatalogueModel& model) {
    std::vector<RankingEntry> quants;
    const size_t earlier_failures = failures.size();
    for (const CatalogueQuant& quant : model.quants) {
      const FoundModel found{{fmt::format("{}:{}", model.name, quant.name),
                              fmt::format("hf:{}:{}", model.repository, quant.name), nullptr}};
      const std::shared_ptr<const GgufModel> header = model.header(quant);
      auto entry = predict(found, *header, {engines_for(found, *header).front()});
      if (!entry) continue;
      quants.push_back(std::move(*entry));
      if (quants.back().model.meets_need == true) break;  // The later ones lose more.
    }
    // A backend that was named may run only some of the catalogue, which is no failure of the rest.
    failures.resize(earlier_failures);
    if (quants.empty()) return;
    rank_entries(quants, request_);
    RankingEntry& best = entries.emplace_back(std::move(quants.front()));
    best.model.repository = model.repository;
    best.doublings += model.year;
  }

  void add_failure(const std::string& model, const EngineRecord& engine, Status status,
                   const std::string& reason) {
    failures.push_back({model, engine.spec().kind, engine.label(), status, reason});
  }

  std::vector<RankingEntry> entries;
  std::vector<ForecastFailure> failures;

 private:
  std::string why_not(const EngineRecord& engine, const GgufModel& header) const {
    return why_backend_cannot_run(engine.spec(), header, target_.hardware, request_);
  }

  std::vector<EngineRecord> engines_for(const FoundModel& model, const GgufModel& header) const {
    const std::vector<EngineRecord>& engines = target_.engines;
    if (target_.choice == BackendChoice::kNamed) return engines;
    if (model.server && target_.hardware.is_this_machine) {
      return {find_engine(*model.server, engines)};
    }
    std::vector<EngineRecord> able;
    for (const EngineRecord& engine : engines) {
      const bool can_run = why_not(engine, header).empty();
      if (!can_run && !able.empty()) continue;
      add_once(can_run ? engine : find_engine(BackendSpec::installed_llama_bench(), engines), able);
    }
    return able;
  }

  std::optional<RankingEntry> predict(const FoundModel& model, const GgufModel& header,
                                      const std::vector<EngineRecord>& engines) {
    const PredictedModel subject{model.listed.name, model.listed.argument, header, !model.server};
    std::vector<Forecast> all;
    for (const EngineRecord& engine : engines) {
      if (const std::string reason = why_not(engine, header); !reason.empty()) {
        add_failure(subject.name, engine, Status::kUnavailable, reason);
      } else {
        all.push_back(forecast_model(subject, target_.hardware, engine, request_));
      }
    }
    if (all.empty()) return std::nullopt;
    return ranking_entry(std::move(all), CostModel(header, request_.kv_type), request_);
  }

  const PredictionTarget& target_;
  const PredictionRequest& request_;
};

// Reads each model's header once for all machines, and records each model that cannot be read.
class ModelReader {
 public:
  ModelReader(std::vector<MachineRanking>& rankings, const std::vector<EngineRecord>& engines,
              Reporter& reporter)
      : rankings_(rankings), engines_(engines), reporter_(reporter) {}

  // With `is_only_argument`, a failure that leaves nothing to show is thrown.
  void add_argument(const std::string& argument, bool is_only_argument) {
    attempt(argument, is_only_argument, [&] {
      const std::vector<FoundModel> models = list_models(argument, engines_, reporter_);
      if (models.size() == 1) return add_model(models.front());
      size_t passed_over = 0;
      for (const FoundModel& model : models) {
        attempt(model.listed.name, false, [&] { passed_over += add_if_model(model) ? 0 : 1; });
      }
      if (passed_over == models.size()) {
        throw NotAModel(
            "{} has only drafts or other files that go with a model. Give the "
            "repository of that model.",
            argument);
      }
    });
  }

  bool has_seen_experts() const { return has_seen_experts_; }

 private:
  void attempt(const std::string& name, bool may_throw, const std::function<void()>& step) {
    try {
      step();
    } catch (const RateLimited&) {
      throw;  // The hub asked for no more requests, and a ranking of the rest would mislead.
    } catch (const std::runtime_error& failure) {
      if (may_throw) throw;
      rankings_.front().add_failure(name, engines_.front(), Status::kError, failure.what());
    }
  }

  bool add_if_model(const FoundModel& model) {
    try {
      add_model(model);
      return true;
    } catch (const NotAModel&) {
      return false;
    }
  }

  void add_model(const FoundModel& model) {
    const std::shared_ptr<const GgufModel> header = model.listed.read_header();
    for (MachineRanking& ranking : rankings_) ranking.add_model(model, *header);
    has_seen_experts_ = has_seen_experts_ || read_shape(*header).experts > 0;
  }

  std::vector<MachineRanking>& rankings_;
  const std::vector<EngineRecord>& engines_;
  Reporter& reporter_;
  bool has_seen_experts_ = false;
};

void add_named_models(const std::vector<std::string>& arguments, const PredictionTarget& first,
                      const PredictionRequest& request, std::vector<MachineRanking>& rankings,
                      Reporter& reporter) {
  ModelReader reader(rankings, first.engines, reporter);
  for (const std::string& argument : arguments) {
    reader.add_argument(argument, arguments.size() == 1);
  }
  if (request.offload.cpu_expert_layers > 0 && !rankings.front().entries.empty() &&
      !reader.has_seen_experts()) {
    throw UsageError(
        "a model without experts has no use for --cpu-experts or -ncmoe. Leave it out.");
  }
}

void add_catalogue(const PredictionTarget& target, MachineRanking& ranking) {
  const Hardware& hardware = target.hardware;
  const HardwareDevice& main =
      hardware.accelerators.empty() ? hardware.host : hardware.accelerators.back();
  if (main.memory_bytes == 0) {
    throw UsageError("the memory of {} is not known, so neither is what fits. Give --memory GIB.",
                     main.name);
  }
  for (const CatalogueModel& model : catalogue()) ranking.add_best_quant(model);
  if (ranking.entries.empty()) {
    throw UsageError("{} runs no model of the catalogue here. Leave out --backend.",
                     target.engines.front().label());
  }
}

std::vector<std::string> machine_names(const std::vector<PredictionTarget>& targets) {
  if (targets.size() == 1) return {""};
  std::vector<std::string> names;
  names.reserve(targets.size());
  for (const PredictionTarget& target : targets) {
    names.push_back(target.hardware.is_this_machine ? "this machine" : target.hardware.name());
  }
  return numbered_where_repeated(names);
}

}  // namespace

EngineRecord find_engine(const BackendSpec& spec, const std::vector<EngineRecord>& stored) {
  // Stored runs have their secrets hidden.
  const std::string text = without_secrets(spec.text());
  auto found = std::find_if(stored.begin(), stored.end(),
                            [&](const EngineRecord& one) { return one.spec().text() == text; });
  if (found == stored.end() && spec.device.empty() && !spec.value) {
    found = std::find_if(stored.begin(), stored.end(),
                         [&](const EngineRecord& one) { return one.spec().kind == spec.kind; });
  }
  EngineRecord record = found == stored.end() ? EngineRecord(spec) : *found;
  record.set_label(spec.label);
  return record;
}

std::vector<EngineRecord> choose_engines(const std::vector<BackendSpec>& named,
                                         const std::vector<EngineRecord>& stored,
                                         const Hardware& hardware, Reporter& reporter) {
  std::vector<EngineRecord> engines;
  const auto add = [&](const BackendSpec& spec) { add_once(find_engine(spec, stored), engines); };
  for (const BackendSpec& spec : named) {
    make_backend(spec,
                 reporter);  // This refuses a spec that `bench` would refuse, and starts nothing.
    add(spec);
  }
  if (!named.empty()) return engines;
  add(hardware.is_this_machine && hardware.accelerators.empty()
          ? BackendSpec::own_cpu_engine()
          : BackendSpec::installed_llama_bench());
  for (const EngineRecord& record : stored) add(record.spec());
  return engines;
}

Prediction predict_models(const std::vector<std::string>& arguments,
                          const std::vector<PredictionTarget>& targets, PredictionRequest request,
                          Reporter& reporter) {
  const Disturbance& disturbance = targets.front().hardware.disturbance;
  if (disturbance && request.min_speed) {
    throw Error("the machine was too busy to be probed, so no speed can be promised: {}",
                disturbance->message);
  }
  if (arguments.empty()) {
    if (request.depths.empty()) request.context = request.context.value_or(kCatalogueContext);
    request.min_speed = request.min_speed.value_or(kCatalogueSpeed);
  }
  std::vector<MachineRanking> rankings;
  rankings.reserve(targets.size());
  for (const PredictionTarget& target : targets) {
    rankings.emplace_back(target, request);
    if (arguments.empty()) add_catalogue(target, rankings.back());
  }
  if (!arguments.empty()) add_named_models(arguments, targets.front(), request, rankings, reporter);
  Prediction prediction;
  Assumptions assumptions;
  const std::vector<std::string> names = machine_names(targets);
  for (size_t index = 0; index < targets.size(); ++index) {
    MachineRanking& ranking = rankings[index];
    if (ranking.entries.empty() && !ranking.failures.empty() && targets.size() > 1) {
      throw Error("nothing can be compared on {}: {}", names[index],
                  ranking.failures.front().reason);
    }
    rank_entries(ranking.entries, request);
    if (index == 0 && ranking.entries.size() > 1) {
      prediction.rule =
          arguments.empty() ? catalogue_rule(request) : ranking_rule(ranking.entries, request);
    }
    std::vector<RankedModel> models;
    for (RankingEntry& entry : ranking.entries) {
      models.emplace_back(std::move(entry.model)).machine = names[index];
    }
    assumptions.add(targets[index].hardware, request, models);
    prediction.models.insert(prediction.models.end(), models.begin(), models.end());
    prediction.failures.insert(prediction.failures.end(), ranking.failures.begin(),
                               ranking.failures.end());
  }
  prediction.assumptions = assumptions.lines();
  if (!prediction.models.empty()) prediction.disturbance = disturbance;
  return prediction;
}

}  // namespace dyno
