#pragma once

namespace dyno {

// The devices on which a backend runs a model.
enum class Devices {
  kAny,  // It uses the GPUs that it finds, and can split a model between them and the CPU.
  kCpuOnly,
  kOneCudaGpu,  // The whole model must fit on one NVIDIA GPU.
};

// The program whose settings a backend takes, which is what `tune` searches for it.
enum class SettingsFamily { kNone, kLlamaCpp, kOllama };

// What a kind of backend can do. Code outside backends/ asks these, and never compares a name.
struct Capabilities {
  // It is our own engine: it runs our kernels, has tuned plans and can be profiled.
  bool is_own_engine = false;
  // It runs in a runtime process, which also takes kernel cases and probes.
  bool has_runtime = false;
  // Its runtime can be saved with --save-baseline and run again with --compare.
  bool can_be_baseline = false;
  // It gives logits, so its perplexity can be measured.
  bool gives_logits = false;
  // It takes requests over HTTP, several at once.
  bool is_server = false;
  // It is a server that we start on our own file, with flags that we may add to.
  bool is_private = false;
  // It is llama.cpp in a process that we start, so it can load our ggml plug-in.
  bool can_load_plugin = false;
  Devices devices = Devices::kAny;
  SettingsFamily settings = SettingsFamily::kNone;

  bool has_own_model() const { return is_server && !is_private; }
  bool is_cpu_only() const { return devices == Devices::kCpuOnly; }
  bool can_offload() const { return devices == Devices::kAny; }
  bool is_own_cpu_engine() const { return is_own_engine && is_cpu_only(); }
};

}  // namespace dyno
