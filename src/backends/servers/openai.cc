// Speaks to OpenAI-compatible servers. With llama-server, it uses that server's own endpoint.
#include <algorithm>
#include <nlohmann/json.hpp>

#include "backends/servers/address.h"
#include "backends/servers/server_api.h"
#include "base/error.h"
#include "base/os/environment.h"
#include "base/text.h"

namespace dyno {
namespace {

// "Qwen/Qwen3-8B", "qwen3_8b.gguf" and "qwen3:8b" are all "qwen38b".
std::string bare_name(const std::string& name) {
  std::string bare = to_lower(model_name_of(name));
  std::erase_if(bare, [](unsigned char letter) { return std::isalnum(letter) == 0; });
  return bare;
}

constexpr double kStatusSeconds = 5;

// Reads Prometheus lines such as 'vllm:num_requests_running{model_name="m"} 1.0'.
bool has_running_requests(std::string_view metrics) {
  const std::vector<std::string_view> lines = split(metrics, '\n');
  return std::any_of(lines.begin(), lines.end(), [](std::string_view line) {
    std::string_view value = line.substr(line.rfind(' ') + 1);
    return line.starts_with("vllm:num_requests_running") && take_number(value) > 0;
  });
}

std::optional<int> positive_count_in(const Json& object, const char* key) {
  const double count = number_in(object, key).value_or(0);
  return count >= 1 ? std::optional(static_cast<int>(std::min(count, 1e9))) : std::nullopt;
}

std::string tool_call_text(const Json& delta) {
  std::string text;
  for (const Json& call : member(delta, "tool_calls")) {
    const Json& function = member(call, "function");
    text += text_in(function, "name") + text_in(function, "arguments");
  }
  return text;
}

class OpenAiApi final : public ServerApi {
 public:
  OpenAiApi(const std::string& url, const BackendContext& context)
      : ServerApi(url, context.named ? api_key_for(url) : "", context.reporter),
        named_(context.named) {}
  OpenAiApi(const std::string& url, const std::string& key, Reporter& reporter)
      : ServerApi(url, key, reporter), named_(true), is_private_(true) {}

  std::vector<std::string> list_models(const Deadline& deadline) override {
    std::vector<std::string> names;
    for (const Json& entry : model_entries(deadline)) names.push_back(text_in(entry, "id"));
    return names;
  }

  void find_model(const ModelSource& source, const Deadline& deadline) override {
    const Json entry = choose_entry(model_entries(deadline), source);
    model_ = text_in(entry, "id");
    room_.context = positive_count_in(entry, "max_model_len");  // This is vLLM's key.
    require_loaded(entry, deadline);
    const Json properties = parse_json(fetch(request_to("/props", nullptr), deadline).body);
    if (member(properties, "is_sleeping") == true) throw_not_loaded("sleeping");
    if (!properties.contains("default_generation_settings")) return;
    is_router_ = text_in(properties, "role") == "router";
    const Json own =
        is_router_ ? parse_json(fetch(request_to("/props" + routing(), nullptr), deadline).body)
                   : properties;
    // It does not say whether its slots share one KV cache, as they do by default.
    room_ = {positive_count_in(member(own, "default_generation_settings"), "n_ctx"),
             positive_count_in(own, "total_slots"), ServerRoom::Context::kShared};
    endpoint_ = Endpoint::kLlamaServer;
    version_ = text_in(properties, "build_info");
    // If the size is not given, 8,000 is safe: every vocabulary is at least that large.
    vocabulary_ = static_cast<int>(
        std::clamp(number_in(member(entry, "meta"), "n_vocab").value_or(8000), 1.0, 1e7));
  }

  Round begin(const Workload& workload, const Deadline& /*deadline*/) override {
    Round round;
    if (!is_loopback_url(url())) {
      round.location = UnknownLocation{};
    } else if (workload.machine_has_gpu) {
      round.location = OnOneGpu{kOnlyGpu};
    }
    round.settings.set(setting_key::kServedModel, model_);
    if (!version_.empty()) round.settings.set(setting_key::kServerVersion, version_);
    if (!doubt_.empty()) round.warnings.push_back({WarningCode::kUnverifiedModel, doubt_});
    return round;
  }

  // llama-server lists its slots, and vLLM has a gauge. A server with neither is asked only once.
  bool is_working() override {
    if (!tells_work_) return false;
    const bool has_slots = endpoint_ == Endpoint::kLlamaServer;
    HttpExchange answer;
    try {
      answer = fetch(request_to(has_slots ? "/slots" + routing() : "/metrics", nullptr),
                     Deadline(kStatusSeconds));
    } catch (const Timeout&) {
      return has_slots;  // A busy llama-server answers only between two batches.
    }
    tells_work_ = answer.succeeded();
    if (!has_slots) return has_running_requests(answer.body);
    const Json slots = parse_json(answer.body);
    return slots.is_array() && std::any_of(slots.begin(), slots.end(), [](const Json& slot) {
             return member(slot, "is_processing") == true;
           });
  }

  int vocabulary() const override { return endpoint_ == Endpoint::kLlamaServer ? vocabulary_ : 0; }

  bool continues_plain_text() const override { return endpoint_ != Endpoint::kChat; }

  // Falls back one step, from the most exact kind of request towards what every server takes.
  bool adapt(const Reply& failed) override {
    const int status = failed.http_status;
    const auto mentions = [&](const char* word) {
      return to_lower(failed.failure).find(word) != std::string::npos;
    };
    const bool refused = (status == 400 || status == 422) && !mentions("context");
    if (endpoint_ != Endpoint::kChat &&
        (status == 404 || status == 405 || status == 501 || (refused && mentions("chat")))) {
      endpoint_ = endpoint_ == Endpoint::kLlamaServer ? Endpoint::kCompletions : Endpoint::kChat;
      return true;
    }
    if (!refused) return false;
    if (asks_usage_ && mentions("stream_options")) return std::exchange(asks_usage_, false);
    return std::exchange(sends_extras_, false) || std::exchange(asks_usage_, false);
  }

  ServerRoom room() const override { return room_; }

  HttpRequest chat_request(const ChatPrompt& prompt) const override {
    Json body = {{"model", model_},
                 {"messages", prompt.messages},
                 {"stream", true},
                 {"max_tokens", prompt.max_tokens}};
    if (!prompt.tools.is_null()) body["tools"] = prompt.tools;
    if (sends_extras_) body["seed"] = prompt.seed;
    if (asks_usage_) body["stream_options"]["include_usage"] = true;
    return request_to("/v1/chat/completions", body);
  }

 private:
  enum class Endpoint { kLlamaServer, kCompletions, kChat };

  Json model_entries(const Deadline& deadline) {
    if (named_ && !has_key()) use_llama_server_key(deadline);
    return member(call("/v1/models", nullptr, deadline), "data");
  }

  std::string routing() const {
    return is_router_ ? "?autoload=false&model=" + encoded_for_url(model_) : "";
  }

  HttpRequest request_for(const Prompt& prompt) const override {
    Json body = {{"model", model_}, {"stream", true}, {"temperature", 0}};
    if (sends_extras_) {
      body["ignore_eos"] = prompt.ignores_eos;
      if (!prompt.may_use_cache) body["cache_prompt"] = false;
    }
    if (endpoint_ == Endpoint::kLlamaServer) {
      body.update({{"prompt", prompt.tokens.empty() ? Json(prompt.text) : Json(prompt.tokens)},
                   {"n_predict", prompt.max_tokens}});
      return request_to("/completion", body);
    }
    body["max_tokens"] = prompt.max_tokens;
    if (asks_usage_) body["stream_options"]["include_usage"] = true;
    if (endpoint_ == Endpoint::kChat) {
      // The random text comes first, or the instruction would be served from the prefix cache.
      body["messages"].push_back(
          {{"role", "user"},
           {"content", prompt.text + "\nContinue the text above, with no remark."}});
      return request_to("/v1/chat/completions", body);
    }
    body["prompt"] = prompt.text;
    return request_to("/v1/completions", body);
  }

  // LLAMA_API_KEY is what llama-server itself reads, so it goes only to one on this machine.
  void use_llama_server_key(const Deadline& deadline) {
    const std::string key(trim(environment_variable("LLAMA_API_KEY")));
    if (key.empty() || !is_loopback_url(url())) return;
    const Json refusal =
        member(parse_json(fetch(request_to("/props", nullptr), deadline).body), "error");
    if (text_in(refusal, "type") == "authentication_error") use_key(key);
  }

  // Reads speculative decoding's counts under the names of llama-server, LM Studio and OpenAI.
  static void read_drafts(const Json& event, Reply& reply) {
    const auto take = [&](std::optional<double> drafted, std::optional<double> accepted) {
      if (!(drafted > 0)) return;
      reply.drafted_tokens = drafted.value_or(0);
      reply.accepted_tokens = accepted.value_or(0);
    };
    const Json& timings = member(event, "timings");
    take(number_in(timings, "draft_n"), number_in(timings, "draft_n_accepted"));
    const Json& stats = member(event, "stats");
    take(number_in(stats, "total_draft_tokens_count"),
         number_in(stats, "accepted_draft_tokens_count"));
    const Json& details = member(member(event, "usage"), "completion_tokens_details");
    const std::optional<double> accepted = number_in(details, "accepted_prediction_tokens");
    take(accepted.value_or(0) + number_in(details, "rejected_prediction_tokens").value_or(0),
         accepted);
  }

  static void read_counts(const Json& event, Reply& reply) {
    // Some proxies send zeros where they have no counts.
    if (const Json& usage = member(event, "usage");
        usage.contains("completion_tokens") &&
        (usage["completion_tokens"] != 0 || member(usage, "prompt_tokens") != 0)) {
      reply.prompt_tokens = number_in(usage, "prompt_tokens");
      reply.generated_tokens = number_in(usage, "completion_tokens");
      if (const auto cached = number_in(member(usage, "prompt_tokens_details"), "cached_tokens")) {
        reply.cached_tokens = cached;
      }
    }
    const Json& timings = member(event, "timings");
    const std::optional<double> evaluated = number_in(timings, "prompt_n");
    if (!evaluated) return;
    const double cached = number_in(timings, "cache_n")
                              .value_or(number_in(event, "tokens_evaluated")
                                            .value_or(reply.prompt_tokens.value_or(*evaluated)) -
                                        *evaluated);
    reply.cached_tokens = cached;
    reply.prompt_tokens = *evaluated + cached;
    reply.generated_tokens = number_in(timings, "predicted_n");
    // llama-server's own rates are not used, because their token count differs between builds.
    for (const auto& [key, seconds] : {std::pair{"prompt_ms", &reply.prefill_seconds},
                                       {"predicted_ms", &reply.decode_seconds}}) {
      if (number_in(timings, key) > 0) *seconds = 1e-3 * *number_in(timings, key);
    }
  }

  std::string read_event(const Json& event, Reply& reply) const override {
    read_counts(event, reply);
    read_drafts(event, reply);
    if (member(event, "stop") == true) reply.finished = true;
    const Json& choices = member(event, "choices");
    if (!choices.is_array() || choices.empty()) return text_in(event, "content");
    const std::string ending = text_in(choices[0], "finish_reason");
    if (ending == "abort" || ending == "error") {
      throw Error("the server ended the reply with '{}'", ending);
    }
    reply.finished |= !ending.empty();
    reply.reached_limit |= ending == "length";
    const Json& delta = member(choices[0], "delta");
    const std::string thought = text_in(delta, "reasoning_content");
    const std::string content = text_in(delta, "content");
    reply.answer += content;
    return (thought.empty() ? text_in(delta, "reasoning") : thought) + content +
           tool_call_text(delta) + text_in(choices[0], "text");
  }

  // LM Studio and llama-server's router load a model on demand, and then keep it.
  void require_loaded(const Json& entry, const Deadline& deadline) {
    std::string state = text_in(member(entry, "status"), "value");
    const Json listing = parse_json(fetch(request_to("/api/v0/models", nullptr), deadline).body);
    for (const Json& model : member(listing, "data")) {
      if (text_in(model, "id") != model_) continue;
      state = text_in(model, "state");
      room_.context = positive_count_in(model, "loaded_context_length");
    }
    if (!state.empty() && state != "loaded") throw_not_loaded(state);
    // Ollama speaks this format too.
    require_not_kept_loaded(parse_json(fetch(request_to("/api/ps", nullptr), deadline).body),
                            model_);
  }

  [[noreturn]] void throw_not_loaded(std::string_view state) const {
    throw Unavailable(
        "{} says that {} is {:.20}, and a request would make it take memory. Load it there first.",
        url(), model_, state);
  }

  // llama-server gives its model's size, which identifies the file. Other servers give only names.
  Json choose_entry(const Json& entries, const ModelSource& source) {
    if (is_private_ && entries.is_array() && entries.size() == 1) return entries[0];
    const GgufModel* header = source.header();
    const std::string wanted = bare_name(source.name());
    std::vector<std::string> names;
    std::vector<Json> possible;
    for (const Json& entry : entries) {
      names.push_back(text_in(entry, "id"));
      const std::optional<double> bytes = number_in(member(entry, "meta"), "size");
      if (header != nullptr && bytes == static_cast<double>(header->weight_bytes())) return entry;
      if (header == nullptr || !bytes) possible.push_back(entry);
    }
    const auto filtered = [&](auto matches) {
      std::vector<Json> kept;
      std::copy_if(possible.begin(), possible.end(), std::back_inserter(kept),
                   [&](const Json& entry) { return matches(bare_name(text_in(entry, "id"))); });
      return kept;
    };
    std::vector<Json> matches = filtered([&](const std::string& name) { return name == wanted; });
    if (matches.empty()) {
      matches = filtered([&](const std::string& name) {
        return name.find(wanted) != std::string::npos ||
               (!name.empty() && wanted.starts_with(name));
      });
    }
    const bool is_a_guess = matches.empty();
    if (is_a_guess && named_) matches = possible;
    if (matches.size() != 1) {
      throw Unavailable("{} has {} {}. It has: {}. Load that model in it, or name one of these.",
                        url(), matches.size() > 1 && !is_a_guess ? "several models like" : "no",
                        source.name(), names.empty() ? "none" : join(names, ", "));
    }
    if (header != nullptr || is_a_guess) {
      doubt_ = fmt::format(
          "{} runs '{}', which could not be shown to be the same file. Check its quantization.",
          url(), text_in(matches[0], "id"));
    }
    return matches[0];
  }

  bool named_;
  bool is_private_ = false;
  ServerRoom room_;
  bool is_router_ = false;
  bool tells_work_ = true;
  std::string model_;
  std::string version_;
  std::string doubt_;
  int vocabulary_ = 0;
  Endpoint endpoint_ = Endpoint::kCompletions;
  bool sends_extras_ = true;
  bool asks_usage_ = true;
};

}  // namespace

std::unique_ptr<ServerApi> make_openai_api(const std::string& url, const BackendContext& context) {
  return std::make_unique<OpenAiApi>(url, context);
}

std::unique_ptr<ServerApi> make_private_api(const std::string& url, const std::string& key,
                                            Reporter& reporter) {
  return std::make_unique<OpenAiApi>(url, key, reporter);
}

}  // namespace dyno
