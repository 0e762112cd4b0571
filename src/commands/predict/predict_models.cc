// Finds the headers of the models that are named, and chooses the backends to predict each on.
#include "analysis/prediction/backend_support.h"
#include "backends/backend.h"
#include "backends/servers/address.h"
#include "backends/servers/ollama_header.h"
#include "base/net/http.h"
#include "base/secrets.h"
#include "base/text.h"
#include "commands/predict/predict.h"
#include "model/library/file_role.h"
#include "model/library/hugging_face.h"
#include "model/library/model_library.h"

namespace dyno {
namespace {

// It runs what our own engine does not.
constexpr const char* kGeneralBackend = "llama-bench";

void add_once(const EngineRecord& engine, std::vector<EngineRecord>& engines) {
  const auto is_same = [&](const EngineRecord& one) { return one.engine() == engine.engine(); };
  if (std::none_of(engines.begin(), engines.end(), is_same)) engines.push_back(engine);
}

struct FoundModel {
  ListedModel listed;
  std::string server{};  // The backend that alone has it; empty if there is a file.
};

std::optional<FoundModel> find_served(const std::string& name,
                                      const std::vector<EngineRecord>& engines) {
  std::vector<std::string> servers = discover_servers(discovery_urls());
  for (const EngineRecord& engine : engines) servers.push_back(engine.engine());
  for (const std::string& server : servers) {
    if (!server.starts_with("ollama=")) continue;
    std::shared_ptr<const GgufModel> header =
        header_from_ollama(ollama_url(server.substr(7)), name);
    if (!header) continue;
    require_model(*header, name);
    return FoundModel{{name, name, [header] { return header; }}, server};
  }
  return std::nullopt;
}

// No weights are read, downloaded or written.
std::vector<FoundModel> list_models(const std::string& argument,
                                    const std::vector<EngineRecord>& engines) {
  std::error_code ignored;
  if (to_lower(argument).starts_with(kHuggingFacePrefix) &&
      !std::filesystem::exists(argument, ignored)) {
    std::vector<FoundModel> found;
    for (ListedModel& listed : list_on_hugging_face(argument.substr(kHuggingFacePrefix.size()))) {
      found.push_back({std::move(listed)});
    }
    return found;
  }
  try {
    const auto source = std::make_shared<ModelSource>(argument);
    std::shared_ptr<const GgufModel> header(source, source->header());
    return {{{source->name(), argument, [header] { return header; }}}};
  } catch (const ModelNotFound&) {
    if (std::optional<FoundModel> served = find_served(argument, engines)) return {*served};
    throw;
  }
}

// Predicts one argument after another, and keeps a row for each model or backend that fails.
class ModelPredictor {
 public:
  ModelPredictor(const Hardware& hardware, const std::vector<EngineRecord>& engines,
                 const PredictionRequest& request, BackendChoice choice)
      : hardware_(hardware), engines_(engines), request_(request), choice_(choice) {}

  // With `is_only_argument`, a failure that leaves nothing to show is thrown.
  void add_argument(const std::string& argument, bool is_only_argument) {
    attempt(argument, is_only_argument, [&] {
      const std::vector<FoundModel> models = list_models(argument, engines_);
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

  std::vector<Result> ranked_results() {
    if (request_.offload.cpu_expert_layers && !predicted_.empty() && !has_seen_experts_) {
      throw UsageError("a model without experts has no use for --cpu-experts. Leave it out.");
    }
    std::vector<Result> results = rank_predictions(std::move(predicted_), request_);
    results.insert(results.end(), failures_.begin(), failures_.end());
    return results;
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
    failures_.push_back({.kind = ResultKind::kPredict,
                         .backend = engine.kind(),
                         .label = engine.engine(),
                         .model = model,
                         .test = FixedTest::kMemory,
                         .basis = Basis::kEstimated,
                         .status = status,
                         .reason = reason,
                         .unit = Unit::kBytes});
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
    if (!model.server.empty() && hardware_.is_this_machine)
      return {find_engine(model.server, engines_)};
    std::vector<EngineRecord> able;
    for (const EngineRecord& engine : engines_) {
      const bool can_run = why_backend_cannot_run(engine, header, hardware_, request_).empty();
      if (!can_run && !able.empty()) continue;
      add_once(can_run ? engine : find_engine(kGeneralBackend, engines_), able);
    }
    return able;
  }

  void add_model(const FoundModel& model) {
    const ListedModel& listed = model.listed;
    const std::shared_ptr<const GgufModel> header = listed.read_header();
    const PredictedModel subject{listed.name, listed.argument, *header, model.server.empty()};
    std::vector<Result> all;
    for (const EngineRecord& engine : engines_for(model, *header)) {
      const std::string reason = why_backend_cannot_run(engine, *header, hardware_, request_);
      if (!reason.empty()) {
        add_failure(listed.name, engine, Status::kUnavailable, reason);
        continue;
      }
      const std::vector<Result> own = predict_model(subject, hardware_, engine, request_);
      all.insert(all.end(), own.begin(), own.end());
    }
    if (all.empty()) return;
    predicted_.push_back(std::move(all));
    has_seen_experts_ = has_seen_experts_ || read_shape(*header).experts > 0;
  }

  const Hardware& hardware_;
  const std::vector<EngineRecord>& engines_;
  const PredictionRequest& request_;
  BackendChoice choice_;
  std::vector<std::vector<Result>> predicted_;
  std::vector<Result> failures_;
  bool has_seen_experts_ = false;
};

}  // namespace

EngineRecord find_engine(const std::string& name, const std::vector<EngineRecord>& stored) {
  const EngineRecord* of_that_kind = nullptr;
  for (const EngineRecord& record : stored) {
    if (record.engine() == without_secrets(name)) return record;
    if (record.kind() == name && of_that_kind == nullptr) of_that_kind = &record;
  }
  return of_that_kind == nullptr ? EngineRecord(name) : *of_that_kind;
}

std::vector<EngineRecord> choose_engines(const std::vector<std::string>& named,
                                         const std::vector<EngineRecord>& stored,
                                         const Hardware& hardware) {
  std::vector<EngineRecord> engines;
  const auto add = [&](const std::string& name) { add_once(find_engine(name, stored), engines); };
  for (const std::string& name : named) {
    const std::string kind = make_backend(name, /*named=*/true)->kind();
    add(kind + std::string(trim(name).substr(kind.size())));
  }
  if (!named.empty()) return engines;
  add(hardware.is_this_machine && hardware.accelerators.empty() ? "cpu" : kGeneralBackend);
  for (const EngineRecord& record : stored) add(record.engine());
  return engines;
}

std::vector<Result> predict_models(const std::vector<std::string>& arguments,
                                   const Hardware& hardware,
                                   const std::vector<EngineRecord>& engines,
                                   const PredictionRequest& request, BackendChoice choice) {
  if (hardware.disturbance && request.least_speed) {
    throw Error("the machine was too busy to be probed, so no speed can be promised: {}",
                hardware.disturbance->message);
  }
  ModelPredictor predictor(hardware, engines, request, choice);
  for (const std::string& argument : arguments) {
    predictor.add_argument(argument, arguments.size() == 1);
  }
  std::vector<Result> results = predictor.ranked_results();
  for (Result& result : results) {
    if (hardware.disturbance && result.unit == Unit::kTokensPerSecond)
      result.record_load(hardware.disturbance);
  }
  return results;
}

}  // namespace dyno
