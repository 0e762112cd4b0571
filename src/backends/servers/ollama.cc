// Speaks Ollama's own API.
#include <algorithm>
#include <ctime>
#include <nlohmann/json.hpp>
#include <thread>

#include "backends/servers/address.h"
#include "backends/servers/server_api.h"
#include "base/error.h"
#include "base/os/calendar.h"
#include "base/reporter.h"
#include "base/sha256.h"
#include "base/text.h"
#include "base/units.h"

namespace dyno {
namespace {

constexpr std::string_view kBlobPrefix = "sha256-";
constexpr double kUnloadSeconds = 30;
// If this process is killed, the model that it loaded stays no longer than this.
constexpr const char* kKeepAlive = "2m";
constexpr int kLongestUsualStaySeconds = 330;
// Beside its GGUF, a model's size counts a template, a licence and perhaps a projector.
constexpr int64_t kLargestExtrasBytes = 4 * kGibibyte;

Json entry_in(const Json& running, const std::string& name) {
  for (const Json& model : member(running, "models")) {
    if (text_in(model, "name") == name) return model;
  }
  return nullptr;
}

bool is_in_cloud(const Json& model) {
  return !text_in(model, "remote_host").empty() || !text_in(model, "remote_model").empty();
}

// Whether someone asked for the model to stay loaded longer than Ollama's usual five minutes.
bool is_kept_loaded(const Json& state) {
  return parse_timestamp(text_in(state, "expires_at")).value_or(0) >
         std::time(nullptr) + kLongestUsualStaySeconds;
}

// Ollama takes a tool call's arguments as an object, where OpenAI has them as text.
Json in_ollamas_form(Json messages) {
  for (Json& message : messages) {
    if (!member(message, "tool_calls").is_array()) continue;
    for (Json& call : message["tool_calls"]) {
      Json arguments = parse_json(text_in(member(call, "function"), "arguments"));
      if (arguments.is_object()) call["function"]["arguments"] = std::move(arguments);
    }
  }
  return messages;
}

class OllamaApi final : public ServerApi {
 public:
  OllamaApi(const std::string& url, const BackendContext& context)
      : ServerApi(url, context.named ? api_key_for(url) : "", context.reporter),
        named_(context.named) {}

  std::vector<std::string> list_models(const Deadline& deadline) override {
    const Json listing = call("/api/tags", nullptr, deadline);
    std::vector<std::string> names;
    for (const Json& model : member(listing, "models")) {
      if (!is_in_cloud(model)) names.push_back(text_in(model, "name"));
    }
    return names;
  }

  void find_model(const ModelSource& source, const Deadline& deadline) override {
    version_ = text_in(call("/api/version", nullptr, deadline), "version");
    const Json listing = call("/api/tags", nullptr, deadline);
    std::vector<std::string> names;
    std::vector<std::string> of_that_size;
    const std::string wanted = to_lower(source.name());
    for (const Json& model : member(listing, "models")) {
      const std::string name = text_in(model, "name");
      const bool is_remote = is_in_cloud(model);
      const bool has_name = to_lower(name) == wanted || to_lower(name) == wanted + ":latest";
      if (has_name && is_remote) {
        throw Unavailable("{} runs in Ollama's cloud, not on this server. Name a local model.",
                          name);
      }
      if (is_remote) continue;
      names.push_back(name);
      if (has_name) model_ = name;
      if (source.header() == nullptr || !number_in(model, "size")) continue;
      const double extras =
          *number_in(model, "size") - static_cast<double>(source.header()->weight_bytes());
      if (extras >= 0 && extras < kLargestExtrasBytes) {
        of_that_size.insert(has_name ? of_that_size.begin() : of_that_size.end(), name);
      } else if (has_name) {
        model_.clear();
      }
    }
    if (source.header() != nullptr) return match_file(source, of_that_size, deadline);
    if (model_.empty()) model_ = only_name_with(names, wanted);
  }

  Round begin(const Workload& workload, const Deadline& deadline) override {
    // The context has a margin, because Ollama truncates a prompt that overflows and a text's token
    // count is only approximate.
    const int context = std::max(512, workload.context() + workload.context() / 8 + 64);
    Round round;
    const Json before = call("/api/ps", nullptr, deadline);
    adopt_loaded_alias(before, deadline);
    require_no_harm(before);
    Json state = entry_in(before, model_);
    if (state.is_null()) {
      options_ = {{"num_ctx", context}};
      if (workload.settings) {
        add_options(*workload.settings);
      } else if (is_loopback_url(url()) && !workload.is_chat()) {
        options_["num_thread"] = workload.threads;
        round.settings.set(setting_key::kThreads, workload.threads);
      }
      we_loaded_ = true;
      loaded_context_.reset();
      const Stopwatch stopwatch;
      call(
          "/api/generate",
          {{"model", model_}, {"options", options_}, {"keep_alive", kKeepAlive}, {"stream", false}},
          deadline);
      round.load_ms = stopwatch.milliseconds();
      const Json after = call("/api/ps", nullptr, deadline);
      state = entry_in(after, model_);
      for (const Json& other : member(before, "models")) {
        if (!entry_in(after, text_in(other, "name")).is_null()) continue;
        reporter().warning(fmt::format(
            "Ollama unloaded {} to make room. It loads it again when it is next used{}.",
            text_in(other, "name"), is_kept_loaded(other) ? ", but no longer keeps it" : ""));
      }
    } else {
      use_as_loaded(state, workload, round);
    }
    loaded_context_ = number_in(state, "context_length");
    const double on_gpu = number_in(state, "size_vram").value_or(0) /
                          std::max(1.0, number_in(state, "size").value_or(1));
    round.location = UnknownLocation{};
    if (is_loopback_url(url()) && state.is_object()) {
      round.location = on_gpu > 0 ? Location(OffloadedShare{on_gpu}) : OnLocalCpu{};
    }
    round.device = on_gpu > 0 ? fmt::format("{:.0f}% GPU", 100 * on_gpu) : "CPU";
    round.settings.set(setting_key::kServedModel, model_);
    round.settings.set(setting_key::kServerVersion, version_);
    if (!doubt_.empty()) round.warnings.push_back({WarningCode::kUnverifiedModel, doubt_});
    return round;
  }

  void end() override {
    if (!std::exchange(we_loaded_, false)) return;
    const Deadline deadline(kUnloadSeconds);
    const auto tidy = [&](std::string_view path, const Json& body) {
      HttpRequest request = request_to(path, body);
      request.interruptible = false;
      return parse_json(fetch(request, deadline).body);
    };
    try {
      if (was_taken_over(tidy("/api/ps", nullptr))) return;
      tidy("/api/generate", {{"model", model_}, {"keep_alive", 0}, {"stream", false}});
      // Ollama answers before the memory is free.
      while (!entry_in(tidy("/api/ps", nullptr), model_).is_null()) {
        std::this_thread::sleep_for(std::chrono::milliseconds(50));
      }
    } catch (const Error&) {
      reporter().warning(fmt::format(
          "Ollama has not unloaded {0}, so other engines have less memory. Run 'ollama stop {0}'.",
          model_));
    }
  }

  ServerRoom room() const override {
    if (!(loaded_context_ >= 1)) return {};
    return {static_cast<int>(std::min(loaded_context_.value_or(1), 1e9)), std::nullopt,
            we_loaded_ ? ServerRoom::Context::kGiven : ServerRoom::Context::kOwn};
  }

  HttpRequest chat_request(const ChatPrompt& prompt) const override {
    Json body = {{"model", model_},
                 {"messages", in_ollamas_form(prompt.messages)},
                 {"stream", true},
                 {"options", options_}};
    if (!prompt.tools.is_null()) body["tools"] = prompt.tools;
    body["options"].update({{"num_predict", prompt.max_tokens}, {"seed", prompt.seed}});
    if (we_loaded_) body["keep_alive"] = kKeepAlive;
    return request_to("/api/chat", body);
  }

 private:
  // Whether another client has pinned our model, restarted it with its own context, or evicted it.
  bool was_taken_over(const Json& running) const {
    const Json state = entry_in(running, model_);
    if (state.is_null()) return !member(running, "models").empty();
    return is_kept_loaded(state) ||
           (loaded_context_ && number_in(state, "context_length") != loaded_context_);
  }

  void require_still_ours(const Deadline& deadline) override {
    if (!was_taken_over(call("/api/ps", nullptr, deadline))) return;
    throw Unavailable(
        "another client of Ollama loaded a model while {} was measured, so Ollama is left to it. "
        "Try again when it is idle.",
        model_);
  }

  HttpRequest request_for(const Prompt& prompt) const override {
    Json body = {{"model", model_},
                 {"prompt", prompt.text},
                 {"raw", true},
                 {"stream", true},
                 {"options", options_}};
    body["options"].update(
        {{"num_predict", prompt.max_tokens}, {"temperature", 0}, {"repeat_penalty", 1}});
    if (we_loaded_) body["keep_alive"] = kKeepAlive;
    return request_to("/api/generate", body);
  }

  std::string read_event(const Json& event, Reply& reply) const override {
    if (member(event, "done") == true) {
      const auto seconds = [&](const char* key) -> std::optional<double> {
        const double nanoseconds = number_in(event, key).value_or(0);
        return nanoseconds > 0 ? std::optional(1e-9 * nanoseconds) : std::nullopt;
      };
      reply.finished = true;
      reply.prompt_tokens = number_in(event, "prompt_eval_count");
      reply.cached_tokens = number_in(event, "prompt_eval_cached_count");
      reply.generated_tokens = number_in(event, "eval_count").value_or(0);  // Ollama omits a zero.
      reply.prefill_seconds = seconds("prompt_eval_duration");
      reply.decode_seconds = seconds("eval_duration");
    }
    const Json& message = member(event, "message");
    const Json& tool_calls = member(message, "tool_calls");
    reply.answer += text_in(message, "content");
    return text_in(event, "thinking") + text_in(event, "response") + text_in(message, "thinking") +
           text_in(message, "content") + (tool_calls.empty() ? "" : to_text(tool_calls));
  }

  void add_options(const EngineSettings& settings) {
    for (const EngineSetting& setting : kEngineSettings) {
      if (setting.ollama_option == nullptr || !settings.contains(setting.key)) continue;
      options_[setting.ollama_option] = parse_integer(settings.at(setting.key)).value();
    }
  }

  std::string only_name_with(const std::vector<std::string>& names, const std::string& part) const {
    std::vector<std::string> matches;
    std::copy_if(
        names.begin(), names.end(), std::back_inserter(matches),
        [&](const std::string& name) { return to_lower(name).find(part) != std::string::npos; });
    if (matches.size() == 1) return matches.front();
    throw Unavailable("the Ollama at {} has {} like '{}'. Name one of: {}.", url(),
                      matches.empty() ? "no model" : "several models", part,
                      join(matches.empty() ? names : matches, ", "));
  }

  // A model of the same name may hold other weights, and the same weights may have any name.
  void match_file(const ModelSource& source, const std::vector<std::string>& candidates,
                  const Deadline& deadline) {
    std::string checksum;
    bool named_one_differs = false;
    for (const std::string& name : candidates) {
      const Json shown = call("/api/show", {{"model", name}}, deadline);
      if (blob_in(shown).empty()) continue;
      const auto parameters = static_cast<double>(source.header()->parameters());
      if (checksum.empty() &&
          number_in(member(shown, "model_info"), "general.parameter_count").value_or(parameters) ==
              parameters) {
        const std::string file_name = source.file().filename().string();
        checksum = file_name.starts_with(kBlobPrefix)
                       ? file_name
                       : std::string(kBlobPrefix) + sha256_of_file(source.file());
      }
      if (blob_in(shown) == checksum) {
        model_ = name;
        return;
      }
      named_one_differs |= name == model_;
    }
    if (model_.empty() || named_one_differs) {
      throw Unavailable(
          "the Ollama at {} does not have this file. Add it with 'ollama create NAME', from a "
          "Modelfile that says: FROM {}",
          url(), source.header()->path().string());
    }
    doubt_ = fmt::format(
        "Ollama's {} has this model's name, but could not be shown to be the same file.", model_);
  }

  // Ollama does not show the options that a model was loaded with, and restarts it for a request
  // with any others. Nor does it say beforehand whether a load would evict another model.
  void require_no_harm(const Json& running) const {
    require_not_kept_loaded(running, model_);
    if (named_ || member(running, "models").empty()) return;
    const std::string other = text_in(*member(running, "models").begin(), "name");
    throw Unavailable(
        "Ollama has {} loaded, which measuring could {}. To allow that, run: llm-dyno bench {} "
        "--backend ollama={}",
        entry_in(running, model_).is_null() ? other : model_,
        entry_in(running, model_).is_null() ? "evict" : "restart", shell_word(model_), url());
  }

  // Other options would make Ollama reload a model that is in use, so the loaded ones are repeated.
  // Of those, it shows only the context size.
  void use_as_loaded(const Json& state, const Workload& workload, Round& round) {
    options_ = Json::object();
    if (const std::optional<double> context = number_in(state, "context_length")) {
      // Conversations are sized to the context, but a test's size is the user's.
      if (!workload.is_chat() && *context <= workload.context()) {
        throw Unavailable(
            "{0} is already loaded, with a context of only {1}. Run 'ollama stop {0}'.", model_,
            *context);
      }
      options_["num_ctx"] = static_cast<int64_t>(*context);
    }
    round.warnings.push_back(
        {WarningCode::kAlreadyLoaded,
         fmt::format("Ollama had {0} loaded, so it stays in memory and -t does "
                     "not apply. Run 'ollama stop {0}' for an even comparison.",
                     model_)});
  }

  // Finds the file name of the model's weights, as in "sha256-1f5b...". It is empty if not shown.
  static std::string blob_in(const Json& shown) {
    const std::string recipe = text_in(shown, "modelfile");
    return recipe.substr(std::min(recipe.find(kBlobPrefix), recipe.size()),
                         kBlobPrefix.size() + 64);
  }

  // Ollama loads a file once, whatever its tags. If the user has it loaded under another tag, that
  // tag is used, since unloading ours would unload theirs.
  void adopt_loaded_alias(const Json& running, const Deadline& deadline) {
    if (member(running, "models").empty() || !entry_in(running, model_).is_null()) return;
    const auto blob_of = [&](const std::string& name) {
      return blob_in(parse_json(fetch(request_to("/api/show", {{"model", name}}), deadline).body));
    };
    const std::string ours = blob_of(model_);
    for (const Json& other : member(running, "models")) {
      if (!ours.empty() && blob_of(text_in(other, "name")) == ours) model_ = text_in(other, "name");
    }
  }

  bool named_;
  std::string version_;
  std::string model_;
  std::string doubt_;
  Json options_;
  std::optional<double> loaded_context_;
  bool we_loaded_ = false;
};

}  // namespace

void require_not_kept_loaded(const Json& running, const std::string& model) {
  if (!is_kept_loaded(entry_in(running, model))) return;
  throw Unavailable(
      "Ollama is keeping {0} loaded, and a request from us could restart it. To measure it, run "
      "'ollama stop {0}' first.",
      model);
}

std::unique_ptr<ServerApi> make_ollama_api(const std::string& url, const BackendContext& context) {
  return std::make_unique<OllamaApi>(url, context);
}

}  // namespace dyno
