// The llama-server backend: the user's own build and flags, in a fresh private server each round.
#include <algorithm>

#include "backends/launch/scripts.h"
#include "backends/llama_bench/fit.h"
#include "backends/llama_bench/output.h"
#include "backends/llama_server/dialect.h"
#include "backends/llama_server/private_server.h"
#include "backends/plugin/plugin_choice.h"
#include "backends/registry.h"
#include "backends/runtime/runtime_backend.h"
#include "base/arithmetic.h"
#include "base/error.h"
#include "base/text.h"
#include "model/arch/model_shape.h"
#include "model/cost/plugin_layout.h"

namespace dyno {
namespace {

class PrivateChat final : public ChatSession {
 public:
  PrivateChat(std::unique_ptr<PrivateLlamaServer> server, std::unique_ptr<ChatSession> chat,
              Round setup, const ServerRoom& room)
      : server_(std::move(server)), chat_(std::move(chat)), setup_(std::move(setup)), room_(room) {}

  ServerRoom room() const override { return room_; }
  ServerApi& api() override { return chat_->api(); }
  Round setup() const override { return setup_; }
  void require_running() override { server_->require_running(); }

 private:
  std::unique_ptr<PrivateLlamaServer> server_;
  std::unique_ptr<ChatSession> chat_;
  Round setup_;
  ServerRoom room_;
};

class LlamaServerBackend final : public Backend {
 public:
  LlamaServerBackend(const BackendSpec& spec, Reporter& reporter,
                     std::optional<PluginRequest> with_plugin)
      : Backend(spec),
        command_(spec.value.value_or(spec.kind)),
        reporter_(reporter),
        with_plugin_(std::move(with_plugin)) {}

  std::unique_ptr<Backend> with_plugin(const Path& source, Reporter& reporter) const override {
    return std::make_unique<LlamaServerBackend>(spec(), reporter, PluginRequest{source, &reporter});
  }

  Properties settings() const override {
    const std::string text = spec().value.value_or(kind());
    if (!with_plugin_) return {{setting_key::kCommand.name, text}};
    return {{setting_key::kCommand.name, "llm-dyno exec -- " + text},
            {setting_key::kPlugin.name, true}};
  }

  bool uses_plugin() const override { return with_plugin_.has_value(); }
  std::optional<Runtime> tuning_runtime() const override {
    return with_plugin_ ? std::optional(find_runtime(BackendSpec::own_cpu_engine())) : std::nullopt;
  }
  Workers workers() override { return {command_.workers()}; }

  void prepare(const ModelSource& source, const Deadline& /*deadline*/) override {
    const std::string& program = command_.words().front();
    if (!find_program(program)) {
      throw Unavailable(
          "{} was not found, or is not executable. Install llama.cpp, or name your build with "
          "--backend llama-server=PATH.",
          program);
    }
    sizes_.emplace(source.model());
    if (const int trained = read_shape(source.model()).trained_context; trained > 0) {
      trained_context_ = trained;
    }
    const CapturedOutput help = run_briefly(command_.with({"--log-disable", "--help"}));
    dialect_ = LlamaServerDialect(help.text);
    if (!dialect_.has_flag("--port")) {
      throw Error("{} is no llama-server, or refuses its flags. With --help it {} after:\n{:.1000}",
                  program, help.exit.describe(), last_lines(help.text, 5));
    }
    if (dialect_.has_flag("--list-devices")) {
      listed_gpus_ = evidence_in(run_briefly(command_.with({"--list-devices"})).text).gpus;
    }
    if (with_plugin_) {
      plugins_ = plugins_for(command_.words(), with_plugin_->source, *with_plugin_->reporter);
    }
  }

  int64_t memory_elsewhere_bytes(const Deadline& /*deadline*/) override {
    // A build that does not list its GPUs is not refused for want of memory on them.
    if (command_.evidence().uses_workers || !dialect_.has_flag("--list-devices")) {
      return kUnlimitedBytes;
    }
    int64_t total = 0;
    for (const ListedGpu& gpu : listed_gpus_) total += gpu.total_bytes;
    return total;
  }

  bool may_use_gpu() const override {
    return command_.evidence().uses_workers || !listed_gpus_.empty() ||
           !dialect_.has_flag("--list-devices");
  }

  // A setting that the user's command fixes is not searched.
  bool takes(const EngineSetting& setting) const override {
    return (setting.is_searched() || setting.use == EngineSetting::Use::kServerSearch) &&
           dialect_.takes(setting) && !command_.sets({setting.flag, setting.long_flag});
  }

  std::vector<Speculation> speculations() const override {
    return command_.sets_speculation() ? std::vector<Speculation>() : dialect_.speculations();
  }

  std::optional<std::string> serve_command(const Workload& workload,
                                           std::optional<int> context) const override {
    std::vector<std::string> words = command_.words();
    words.insert(words.end(), {"-m", workload.model.string()});
    if (context && !sets_context()) words.insert(words.end(), {"-c", std::to_string(*context)});
    for (const std::string& word : dialect_.arguments(settings_for(workload))) {
      words.push_back(word);
    }
    return shell_text({words});
  }

  Round run_round(const Workload& workload, const Deadline& deadline) override {
    const std::unique_ptr<PrivateLlamaServer> server = start(workload, deadline);
    Workload requests = workload;
    requests.kv_type = TensorType::kF16;  // The server has been told already.
    Round round;
    try {
      round = server->client().run_round(requests, deadline);
    } catch (const Error&) {
      server->require_running();
      throw;
    }
    if (std::count(round.tokens_per_second.begin(), round.tokens_per_second.end(), std::nullopt) >
        0) {
      server->require_running();
    }
    describe(*server, workload, round);
    const int64_t peak_bytes = server->stop().peak_resident_bytes;
    if (command_.is_bare_program()) round.peak_memory_bytes = peak_bytes;
    return round;
  }

  std::unique_ptr<ChatSession> open_chat(const Workload& workload,
                                         const Deadline& deadline) override {
    std::unique_ptr<PrivateLlamaServer> server = start(workload, deadline);
    std::unique_ptr<ChatSession> chat = server->client().open_chat(workload, deadline);
    Round setup = chat->setup();
    describe(*server, workload, setup);
    ServerRoom room = chat->room();
    if (!sets_context()) {
      room = {trained_context_, room.slots, ServerRoom::Context::kGiven};
    } else if (!command_.sets({"-kvu", "--kv-unified"}) &&
               (own_slots() || !dialect_.shares_context_by_default())) {
      room.kind = ServerRoom::Context::kOwn;
    }
    return std::make_unique<PrivateChat>(std::move(server), std::move(chat), std::move(setup),
                                         room);
  }

  std::vector<std::string> complete(const Workload& workload,
                                    const std::vector<std::string>& prompts, int max_tokens,
                                    const Deadline& deadline) override {
    return start(workload, deadline)->client().complete(workload, prompts, max_tokens, deadline);
  }

 private:
  // Conversations meet the server's own defaults. Tests get the same threads and KV
  // cache as on other backends, unless those flags say otherwise.
  EngineSettings settings_for(const Workload& workload) const {
    EngineSettings settings = workload.settings.value_or(EngineSettings{});
    if (workload.is_chat()) return settings;
    if (!workload.settings) settings[setting_name::kThreads] = std::to_string(workload.threads);
    if (workload.kv_type != TensorType::kF16) {
      settings.emplace(setting_name::kKvType, to_lower(type_name(workload.kv_type)));
    }
    settings.emplace(setting_name::kSlots, std::to_string(workload.sequences()));
    for (const EngineSetting& setting : kEngineSettings) {
      if (command_.sets({setting.flag, setting.long_flag})) settings.erase(setting.key);
    }
    return settings;
  }

  bool sets_context() const { return command_.sets({"-c", "--ctx-size"}); }
  std::optional<int64_t> own_slots() const {
    const auto slots = parse_integer(command_.value_of({"-np", "--parallel"}).value_or(""));
    return slots > 0 ? slots : std::nullopt;
  }

  // Without -c, the server would allocate all that the model was trained for, which can take more
  // memory than the model does.
  int64_t context_for(const Workload& workload) const {
    constexpr int kSpareTokens = 256;
    constexpr int kSharedSlots = 4;
    const EngineSettings settings = settings_for(workload);
    const std::optional<int64_t> slots = settings.contains(setting_name::kSlots)
                                             ? parse_integer(settings.at(setting_name::kSlots))
                                             : own_slots();
    const int by_default = dialect_.shares_context_by_default() ? kSharedSlots : 1;
    return std::min<int64_t>(slots.value_or(std::min(workload.sequences(), by_default)), 1 << 16) *
           round_up(workload.context() + kSpareTokens, kSpareTokens);
  }

  std::unique_ptr<PrivateLlamaServer> start(const Workload& workload, const Deadline& deadline) {
    if (!workload.lora.empty()) {
      throw Unavailable("give --lora in llama-server's own command, and not to llm-dyno.");
    }
    PrivateLlamaServer::Launch launch{
        command_, dialect_.arguments(settings_for(workload)), {}, dialect_.reads_key_variable()};
    if (dialect_.logs_to_file()) launch.arguments.emplace_back("--log-disable");
    launch.arguments.insert(launch.arguments.end(), {"-m", workload.model.string()});
    if (!sets_context()) {
      launch.arguments.insert(launch.arguments.end(),
                              {"-c", std::to_string(context_for(workload))});
    }
    if (with_plugin_) {
      launch.variables = plugin_variables(plugins_, workload.profiles);
      launch.variables["LLM_DYNO_PLUGIN_ANNOUNCE"] = "1";
      if (!workload.is_chat()) {
        launch.variables.merge(plugin_layout_variables(workload.weight_limit_bytes));
      }
    }
    auto server = std::make_unique<PrivateLlamaServer>(spec(), launch, reporter_, deadline);
    if (with_plugin_ && server->start_log().find("plug-in: loaded") == std::string::npos) {
      throw_plugin_missing(kLlamaServerProgram, server->start_log());
    }
    return server;
  }

  // Newer builds log nothing of their placement, so it is known only where the flags decide it, or
  // where the whole model fits.
  Location location_of(RunEvidence evidence, const Workload& workload) const {
    const auto flag = [&](const char* column) { return property_text(evidence.flags, column); };
    if (evidence.uses_workers) return UnknownLocation{};
    if (evidence.gpus.empty() || flag("devices") == "none" || flag("n_gpu_layers") == "0") {
      return OnLocalCpu{};
    }
    const auto cpu_experts = parse_integer(flag("n_cpu_moe"));
    const auto gpu_layers = parse_integer(flag("n_gpu_layers"));
    const GpuDemand demand = sizes_.value().demand(evidence, "f16", workload.context());
    const bool fits = demand.layers_that_fit > sizes_.value().layer_count();
    if (evidence.gpus.size() > 1 ||
        command_.sets({"-ot", "--override-tensor", "-cmoe", "--cpu-moe"}) ||
        !(gpu_layers >= 0 || fits)) {
      return UnknownLocation{};
    }
    return OffloadedLayers{
        static_cast<int>(std::clamp<int64_t>(gpu_layers.value_or(-1), -1, 1 << 20)),
        static_cast<int>(std::clamp<int64_t>(cpu_experts.value_or(0), 0, 1 << 20))};
  }

  void describe(const PrivateLlamaServer& server, const Workload& workload, Round& round) const {
    const EngineSettings settings = settings_for(workload);
    RunEvidence evidence = command_.evidence();
    evidence.read_flags(dialect_.arguments(settings));
    evidence.gpus = listed_gpus_.empty() ? evidence_in(server.start_log()).gpus : listed_gpus_;
    round.location = location_of(evidence, workload);
    std::vector<std::string> devices;
    devices.reserve(evidence.gpus.size());
    for (const ListedGpu& gpu : evidence.gpus) devices.push_back(gpu.name);
    round.device = round.ran_on_local_cpu() ? "CPU" : join(devices, ", ");
    round.load_ms = server.load_ms();
    round.settings.remove(setting_key::kServedModel);
    const auto used = [&](const char* key, std::initializer_list<std::string_view> flags) {
      return command_.value_of(flags).value_or(settings.contains(key) ? settings.at(key) : "");
    };
    if (const auto threads = parse_integer(used(setting_name::kThreads, {"-t", "--threads"}));
        threads > 0) {
      round.settings.set(setting_key::kThreads, threads.value_or(0));
    }
    const std::string keys = used(setting_name::kKvType, {"-ctk", "--cache-type-k"});
    const std::string values = used(setting_name::kKvType, {"-ctv", "--cache-type-v"});
    round.settings.set(setting_key::kKvType, keys.empty() ? "f16" : keys);
    round.settings["type_v"] = values.empty() ? "f16" : values;
  }

  LlamaServerCommand command_;
  Reporter& reporter_;
  std::optional<PluginRequest> with_plugin_;
  std::vector<Path> plugins_;
  LlamaServerDialect dialect_;
  std::optional<ModelSizes> sizes_;
  std::optional<int> trained_context_;
  std::vector<ListedGpu> listed_gpus_;
};

const BackendRegistration kLlamaServerKind({
    .name = "llama-server",
    .syntax = "llama-server[=COMMAND]",
    .value_key = setting_key::kCommand,
    .capabilities = {.is_server = true,
                     .is_private = true,
                     .can_load_plugin = true,
                     .settings = SettingsFamily::kLlamaCpp},
    .make = [](const BackendSpec& spec, const BackendContext& context) -> std::unique_ptr<Backend> {
      return std::make_unique<LlamaServerBackend>(spec, context.reporter,
                                                  /*with_plugin=*/std::nullopt);
    },
});

}  // namespace
}  // namespace dyno
