#include "commands/predict/predict.h"

#include "analysis/prediction/backend_support.h"
#include "base/os/environment.h"
#include "base/text.h"
#include "base/units.h"
#include "commands/commands.h"
#include "commands/common/flag_values.h"
#include "measure/run_recorder.h"

namespace dyno {
namespace {

struct HardwareFlags {
  std::vector<std::string> devices;
  std::vector<std::string> workers;
  std::optional<std::string> fingerprint;
  std::optional<std::string> bandwidth;
  std::optional<std::string> device_class;
  std::optional<std::string> memory;
  std::optional<std::string> host_bandwidth;
  std::optional<std::string> host_memory;

  bool names_a_machine() const { return !devices.empty() || fingerprint || bandwidth; }
};

struct PredictFlags {
  std::vector<std::string> models;
  std::vector<std::string> backends;
  std::vector<std::string> depths;
  std::optional<std::string> prompt;
  std::optional<std::string> generation;
  std::optional<std::string> context;
  std::optional<std::string> least_speed;
  std::optional<std::string> kv_type;
  std::optional<std::string> gpu_layers;
  std::optional<std::string> cpu_experts;
  HardwareFlags hardware;
  FormatFlags output;
};

int64_t parse_gibibytes(std::string_view flag, const std::string& text) {
  return static_cast<int64_t>(parse_amount(flag, text, "GiB") * kGibibyte);
}

// "32k" is 32768.
int parse_context(std::string_view text) {
  text = trim(text);
  if (!text.ends_with('k') && !text.ends_with('K')) {
    return parse_count("--context", text, 1, kMostTokens);
  }
  return 1024 * parse_count("--context", text.substr(0, text.size() - 1), 1, kMostTokens / 1024);
}

Hardware described_hardware(const HardwareFlags& flags) {
  Hardware hardware{typical_host()};
  for (const std::string& name : flags.devices) {
    for (const HardwareDevice& device : named_devices(name))
      hardware.accelerators.push_back(device);
  }
  if (flags.bandwidth) {
    const HardwareDevice device =
        device_of_class(parse_device_class(flags.device_class.value()),
                        parse_amount("--bandwidth", *flags.bandwidth, "GB/s"));
    if (device.is_cpu()) {
      hardware.host = device;
    } else {
      hardware.accelerators.push_back(device);
    }
  }
  return hardware;
}

std::vector<HardwareDevice> worker_devices(const std::string& name) {
  std::error_code ignored;
  const Path path = expand_home(name);
  if (!std::filesystem::exists(path, ignored) && !name.ends_with(".json")) {
    return named_devices(name);
  }
  const Hardware hardware = hardware_from_file(path);
  return hardware.accelerators.empty() ? std::vector{hardware.host} : hardware.accelerators;
}

void adjust_hardware(const HardwareFlags& flags, Hardware& hardware) {
  const bool describes_cpu =
      flags.device_class && parse_device_class(*flags.device_class) == DeviceClass::kCpu;
  refuse_flags("a CPU that --bandwidth describes",
               {{"--host-bandwidth", describes_cpu && flags.host_bandwidth}});
  refuse_flags(
      "a CPU that --memory describes",
      {{"--host-memory", hardware.accelerators.empty() && flags.memory && flags.host_memory}});
  if (flags.memory) {
    const int64_t bytes = parse_gibibytes("--memory", *flags.memory);
    if (hardware.accelerators.empty()) hardware.host.memory_bytes = bytes;
    for (HardwareDevice& device : hardware.accelerators) {
      device.memory_bytes = bytes;
      device.origin = "the memory as given";
    }
  }
  if (!flags.fingerprint && flags.names_a_machine() && !hardware.accelerators.empty() &&
      hardware.accelerators.front().is_unified) {
    hardware.host.memory_bytes =
        hardware.accelerators.front().memory_bytes;  // It is the same memory.
  }
  if (flags.host_memory) {
    hardware.host.memory_bytes = parse_gibibytes("--host-memory", *flags.host_memory);
  }
  if (flags.host_bandwidth) {
    const double bandwidth = parse_amount("--host-bandwidth", *flags.host_bandwidth, "GB/s");
    hardware.host.rates = device_of_class(DeviceClass::kCpu, bandwidth).rates;
    hardware.is_this_machine = false;
  }
  if (flags.host_bandwidth || flags.host_memory ||
      (flags.memory && hardware.accelerators.empty())) {
    hardware.host.origin = "as given";
  }
  auto place = hardware.accelerators.begin();
  for (const std::string& name : flags.workers) {
    for (HardwareDevice& device : worker_devices(name)) {
      device.is_remote = true;
      place = std::next(hardware.accelerators.insert(place, device));
    }
  }
  const auto lacks_memory = [](const HardwareDevice& device) { return device.memory_bytes == 0; };
  if (hardware.accelerators.size() > 1 &&
      std::any_of(hardware.accelerators.begin(), hardware.accelerators.end(), lacks_memory)) {
    throw UsageError("layers are divided by memory, and one device's is not known. Give --memory.");
  }
}

// Refuses the flags that describe or fill devices which none of the engines would use.
void refuse_unused_devices(const PredictFlags& flags, const Hardware& hardware,
                           const std::vector<EngineRecord>& engines) {
  bool uses_gpu = false;
  bool uses_worker = false;
  for (const EngineRecord& engine : engines) {
    for (const HardwareDevice& device : devices_used_by(engine, hardware).accelerators) {
      (device.is_remote ? uses_worker : uses_gpu) = true;
    }
  }
  refuse_flags("this --backend", {{"--rpc", !flags.hardware.workers.empty() && !uses_worker}});
  if (uses_gpu || uses_worker) return;
  const bool has_gpu = !hardware.accelerators.empty();
  refuse_flags("a prediction for the CPU alone",
               {{"--gpu-layers", flags.gpu_layers.has_value()},
                {"--cpu-experts", flags.cpu_experts.has_value()},
                {"--device", !flags.hardware.devices.empty()},
                {"a GPU's --bandwidth", has_gpu && flags.hardware.bandwidth},
                {"a GPU's --memory", has_gpu && flags.hardware.memory}});
}

PredictionRequest parse_prediction(const PredictFlags& flags) {
  PredictionRequest request;
  if (!flags.depths.empty()) request.depths = parse_count_list("-d", flags.depths, 0, kMostTokens);
  if (flags.context) request.context = parse_context(*flags.context);
  if (flags.least_speed) {
    request.least_speed = parse_amount("--min-speed", *flags.least_speed, "tok/s");
  }
  if (flags.prompt) request.prompt_tokens = parse_count("-p", *flags.prompt, 0, kMostTokens);
  if (flags.generation) {
    request.generated_tokens = parse_count("-n", *flags.generation, 1, kMostTokens);
  }
  if (flags.kv_type) request.kv_type = parse_cache_type(*flags.kv_type);
  if (flags.gpu_layers) {
    request.offload.gpu_layers = parse_count("--gpu-layers", *flags.gpu_layers, 0, kMostTokens);
  }
  if (flags.cpu_experts) {
    request.offload.cpu_expert_layers =
        parse_count("--cpu-experts", *flags.cpu_experts, 0, kMostTokens);
  }
  refuse_flags("--gpu-layers 0",
               {{"--cpu-experts", request.offload.gpu_layers == 0 && flags.cpu_experts}});
  return request;
}

ExitCode run_predict(const PredictFlags& flags, const std::vector<std::string>& arguments) {
  if (flags.models.empty()) throw UsageError("'predict' needs a MODEL, or several to rank.");
  if (flags.hardware.bandwidth.has_value() != flags.hardware.device_class.has_value()) {
    throw UsageError("--bandwidth and --device-class go together. Give both.");
  }
  if (flags.hardware.fingerprint && (flags.hardware.bandwidth || !flags.hardware.devices.empty())) {
    throw UsageError(
        "--fingerprint describes a whole machine. Leave out --device and --bandwidth.");
  }
  flags.output.format();
  const PredictionRequest request = parse_prediction(flags);
  std::optional<Machine> machine;
  if (!flags.hardware.names_a_machine()) machine = survey_machine_and_gpus();
  Hardware hardware =
      flags.hardware.fingerprint
          ? hardware_from_file(expand_home(*flags.hardware.fingerprint))
          : (machine ? hardware_of_this_machine(*machine) : described_hardware(flags.hardware));
  adjust_hardware(flags.hardware, hardware);
  const std::vector<EngineRecord> stored = machine && hardware.is_this_machine
                                               ? stored_engine_records(*machine)
                                               : std::vector<EngineRecord>();
  const std::vector<EngineRecord> engines = choose_engines(flags.backends, stored, hardware);
  refuse_unused_devices(flags, hardware, engines);

  Run run =
      start_run(RunCommand::kPredict, arguments, machine ? machine->properties() : Properties{});
  run.complete = true;
  run.set_results(
      predict_models(flags.models, hardware, engines, request,
                     flags.backends.empty() ? BackendChoice::kAutomatic : BackendChoice::kNamed));
  run.assumptions = prediction_assumptions(hardware, request, run.results);
  flags.output.print(run);
  // A model that could not be predicted has a `memory` row without a value.
  const auto is_missing = [](const Result& row) {
    return row.test == FixedTest::kMemory && !row.value;
  };
  return std::any_of(run.results.begin(), run.results.end(), is_missing) ? kFailed : kDone;
}

}  // namespace

void add_predict_command(Command& root) {
  const auto flags = std::make_shared<PredictFlags>();
  Command command = root.add_command(
      "predict", "Whether a model fits and how fast it should run, from its header alone",
      "predict hf:unsloth/Qwen3-8B-GGUF --device 'RTX 3060' --context 32768 --min-speed 20");
  command.allow_many("MODEL", flags->models,
                     std::string(kModelHelp) + "; hf:OWNER/REPO stands for all its quants");
  command.repeatable("-d,--n-depth", "N,..", flags->depths, "Depths to predict at");
  command.option("-p,--n-prompt", "N", flags->prompt, "Prompt size (default 512); 0 for none");
  command.option("-n,--n-gen", "N", flags->generation, "Tokens to generate (default 128)");
  command.option("--context", "N", flags->context, "The context that must fit (default 4096)");
  command.option("--min-speed", "TOK/S", flags->least_speed,
                 "The decode speed needed, at that context");
  command.option("--kv-type", "T", flags->kv_type, kCacheTypeHelp);
  command.repeatable("--backend", "B", flags->backends,
                     "As in bench (default: one that suits, and all with stored runs)");
  HardwareFlags& hardware = flags->hardware;
  command.repeatable("--device", "NAME", hardware.devices,
                     "Such as 'M4 Pro' or '2x RTX 3090', in place of this machine");
  command.option("--bandwidth", "GBPS", hardware.bandwidth,
                 "A GPU's rated bandwidth, or a CPU's measured one");
  command.option("--device-class", "C", hardware.device_class,
                 "apple, nvidia, strix_halo, dgx_spark or cpu");
  command.option("--fingerprint", "FILE", hardware.fingerprint,
                 "Another machine's 'probe --json', or mesh-llm's");
  command.repeatable("--rpc", "NAME|FILE", hardware.workers,
                     "Add an RPC worker: a device, or a fingerprint");
  command.option("--memory", "GIB", hardware.memory,
                 "Usable memory of each GPU, or else of the CPU");
  command.option("--host-memory", "GIB", hardware.host_memory, "Usable memory beside the GPUs");
  command.option("--host-bandwidth", "GBPS", hardware.host_bandwidth, "Its bandwidth");
  command.option("--gpu-layers", "N", flags->gpu_layers,
                 "llama.cpp's -ngl (default: all that fit)");
  command.option("--cpu-experts,--n-cpu-moe", "N", flags->cpu_experts,
                 "Layers whose experts stay on the CPU");
  flags->output.declare(command);
  command.on_run([flags](const auto& arguments) { return run_predict(*flags, arguments); });
}

}  // namespace dyno
