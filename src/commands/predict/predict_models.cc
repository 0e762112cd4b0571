// Finds the headers of the models that are named, and chooses the backends to predict each on.
#include <algorithm>

#include "analysis/prediction/backend_support.h"
#include "analysis/prediction/ranking.h"
#include "backends/registry.h"
#include "backends/servers/address.h"
#include "backends/servers/ollama_header.h"
#include "base/net/http.h"
#include "base/reporter.h"
#include "base/secrets.h"
#include "base/text.h"
#include "commands/predict/predict.h"
#include "model/library/file_role.h"
#include "model/library/hugging_face.h"
#include "model/library/model_library.h"

namespace dyno {
namespace {

void add_once(const EngineRecord& engine, std::vector<EngineRecord>& engines) {
  const auto is_same = [&](const EngineRecord& one) { return one.spec() == engine.spec(); };
  if (std::none_of(engines.begin(), engines.end(), is_same)) engines.push_back(engine);
}

struct FoundModel {
  ListedModel listed;
  std::optional<BackendSpec> server{};  // Only this server has the model, and there is no file.
};

// Of the servers, only Ollama gives out a model's header.
std::optional<FoundModel> find_served(const std::string& name,
                                      const std::vector<EngineRecord>& engines,
                                      Reporter& reporter) {
  std::vector<BackendSpec> servers;
  for (const std::string& found : discover_servers(discovery_urls())) {
    servers.push_back(BackendSpec::parse(found));
  }
  for (const EngineRecord& engine : engines) servers.push_back(engine.spec());
  for (const BackendSpec& server : servers) {
    if (server.capabilities().settings != SettingsFamily::kOllama || !server.value) continue;
    std::shared_ptr<const GgufModel> header =
        header_from_ollama(ollama_url(*server.value), name, reporter);
    if (!header) continue;
    require_model(*header, name);
    return FoundModel{{name, name, [header] { return header; }}, server};
  }
  return std::nullopt;
}

// Lists the models that one argument stands for. No weights are read, downloaded or written.
std::vector<FoundModel> list_models(const std::string& argument,
                                    const std::vector<EngineRecord>& engines, Reporter& reporter) {
  std::error_code ignored;
  if (to_lower(argument).starts_with(kHuggingFacePrefix) &&
      !std::filesystem::exists(argument, ignored)) {
    std::vector<FoundModel> found;
    for (ListedModel& listed :
         list_on_hugging_face(argument.substr(kHuggingFacePrefix.size()), reporter)) {
      found.push_back({std::move(listed)});
    }
    return found;
  }
  try {
    const auto source = std::make_shared<ModelSource>(argument, reporter);
    std::shared_ptr<const GgufModel> header(source, source->header());
    return {{{source->name(), argument, [header] { return header; }}}};
  } catch (const ModelNotFound&) {
    if (std::optional<FoundModel> served = find_served(argument, engines, reporter)) {
      return {*served};
    }
    throw;
  }
}

// Predicts one argument after another, and records each model or backend that fails.
class ModelPredictor {
 public:
  ModelPredictor(const Hardware& hardware, const std::vector<EngineRecord>& engines,
                 const PredictionRequest& request, BackendChoice choice, Reporter& reporter)
      : hardware_(hardware),
        engines_(engines),
        request_(request),
        choice_(choice),
        reporter_(reporter) {}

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

  Prediction finish() {
    if (request_.offload.cpu_expert_layers && !predicted_.empty() && !has_seen_experts_) {
      throw UsageError("a model without experts has no use for --cpu-experts. Leave it out.");
    }
    return {rank_models(std::move(predicted_), request_), std::move(failures_)};
  }

 private:
  void attempt(const std::string& name, bool may_throw, const std::function<void()>& step) {
    try {
      step();
    } catch (const RateLimited&) {
      throw;  // The hub asked for no more requests, and a ranking of the rest would mislead.
    } catch (const std::runtime_error& failure) {
      if (may_throw) throw;
      add_failure(name, engines_.front(), Status::kError, failure.what());
    }
  }

  void add_failure(const std::string& model, const EngineRecord& engine, Status status,
                   const std::string& reason) {
    failures_.push_back({model, engine.spec().kind, engine.label(), status, reason});
  }

  bool add_if_model(const FoundModel& model) {
    try {
      add_model(model);
      return true;
    } catch (const NotAModel&) {
      return false;
    }
  }

  std::vector<EngineRecord> engines_for(const FoundModel& model, const GgufModel& header) const {
    if (choice_ == BackendChoice::kNamed) return engines_;
    if (model.server && hardware_.is_this_machine) return {find_engine(*model.server, engines_)};
    std::vector<EngineRecord> able;
    for (const EngineRecord& engine : engines_) {
      const bool can_run =
          why_backend_cannot_run(engine.spec(), header, hardware_, request_).empty();
      if (!can_run && !able.empty()) continue;
      add_once(can_run ? engine : find_engine(BackendSpec::installed_llama_bench(), engines_),
               able);
    }
    return able;
  }

  void add_model(const FoundModel& model) {
    const ListedModel& listed = model.listed;
    const std::shared_ptr<const GgufModel> header = listed.read_header();
    const PredictedModel subject{listed.name, listed.argument, *header, !model.server};
    std::vector<Forecast> all;
    for (const EngineRecord& engine : engines_for(model, *header)) {
      const std::string reason =
          why_backend_cannot_run(engine.spec(), *header, hardware_, request_);
      if (!reason.empty()) {
        add_failure(listed.name, engine, Status::kUnavailable, reason);
        continue;
      }
      all.push_back(forecast_model(subject, hardware_, engine, request_));
    }
    if (all.empty()) return;
    predicted_.push_back(std::move(all));
    has_seen_experts_ = has_seen_experts_ || read_shape(*header).experts > 0;
  }

  const Hardware& hardware_;
  const std::vector<EngineRecord>& engines_;
  const PredictionRequest& request_;
  BackendChoice choice_;
  Reporter& reporter_;
  std::vector<std::vector<Forecast>> predicted_;  // Each model has a forecast for each backend.
  std::vector<ForecastFailure> failures_;
  bool has_seen_experts_ = false;
};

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

Prediction predict_models(const std::vector<std::string>& arguments, const Hardware& hardware,
                          const std::vector<EngineRecord>& engines,
                          const PredictionRequest& request, Reporter& reporter,
                          BackendChoice choice) {
  if (hardware.disturbance && request.min_speed) {
    throw Error("the machine was too busy to be probed, so no speed can be promised: {}",
                hardware.disturbance->message);
  }
  ModelPredictor predictor(hardware, engines, request, choice, reporter);
  for (const std::string& argument : arguments) {
    predictor.add_argument(argument, arguments.size() == 1);
  }
  Prediction prediction = predictor.finish();
  if (!prediction.models.empty()) prediction.disturbance = hardware.disturbance;
  return prediction;
}

}  // namespace dyno
