// Registers the backends that run in a runtime process.
#include <algorithm>

#include "backends/registry.h"
#include "backends/runtime/runtime_backend.h"
#include "backends/runtime/runtime_catalog.h"
#include "base/error.h"

namespace dyno {
namespace {

// Under WSL the driver's device is /dev/dxg.
bool has_nvidia_driver() {
  std::error_code ignored;
  return std::filesystem::exists("/dev/nvidiactl", ignored) ||
         std::filesystem::exists("/dev/dxg", ignored);
}

std::vector<BackendSpec> if_runtime_is_installed(const std::string& kind) {
  const std::vector<CatalogEntry> runtimes = list_runtimes();
  const bool is_installed =
      std::any_of(runtimes.begin(), runtimes.end(),
                  [&](const CatalogEntry& entry) { return entry.manifest.backend == kind; });
  return is_installed ? std::vector{BackendSpec{kind}} : std::vector<BackendSpec>();
}

std::unique_ptr<Backend> make_in_runtime(const BackendSpec& spec,
                                         const BackendContext& /*context*/) {
  return make_runtime_backend(spec);
}

const BackendRegistration kCpuKind({
    .name = "cpu",
    .syntax = "cpu",
    .capabilities = {.is_own_engine = true,
                     .has_runtime = true,
                     .can_be_baseline = true,
                     .gives_logits = true,
                     .devices = Devices::kCpuOnly},
    .make = make_in_runtime,
    .discover = [] { return std::vector{BackendSpec::own_cpu_engine()}; },
});

const BackendRegistration kCudaKind({
    .name = "cuda",
    .syntax = "cuda[:DEVICE]",
    .takes_device = true,
    .capabilities = {.is_own_engine = true,
                     .has_runtime = true,
                     .gives_logits = true,
                     .devices = Devices::kOneCudaGpu},
    .make = make_in_runtime,
    .discover =
        [] {
          return has_nvidia_driver() ? if_runtime_is_installed("cuda") : std::vector<BackendSpec>();
        },
});

const BackendRegistration kLlamaKind({
    .name = "llama",
    .syntax = "llama[:DEVICE][=FOLDER]",
    .takes_device = true,
    .value_key = setting_key::kFolder,
    .capabilities = {.has_runtime = true,
                     .gives_logits = true,
                     .can_load_plugin = true,
                     .settings = SettingsFamily::kLlamaCpp},
    .check =
        [](const BackendSpec& spec) {
          if (spec.value != "") return;
          throw UsageError("--backend llama= needs llama.cpp's build folder after the '='.");
        },
    .make = make_in_runtime,
    .discover = [] { return if_runtime_is_installed("llama"); },
});

}  // namespace
}  // namespace dyno
