// What ggml calls when it loads the plug-in.

#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "shim.h"

namespace dyno::plugin::shim {
namespace {

constexpr bridge::GgmlBuild kCompiledFor{DYNO_GGML_VERSION, DYNO_GGML_COMMIT};

bridge::GgmlBuild running_ggml() {
  return {ggml_version(), ggml_commit()};
}

// ggml wants a registration from every library that it loads. Ours has no device.
ggml_backend_reg_t registration() {
  static ggml_backend_reg entry{};
  entry.api_version = GGML_BACKEND_API_VERSION;
  entry.iface.get_name = [](ggml_backend_reg_t) { return "dyno"; };
  entry.iface.get_device_count = [](ggml_backend_reg_t) { return size_t{0}; };
  return &entry;
}

// A version and a commit do not show edits or build options, such as GGML_MAX_NAME, and we are
// about to write into ggml's own tables.
bool has_our_layout(ggml_backend_dev_t cpu) {
  constexpr size_t kMaxObjectHeaderBytes = 48;
  return ggml_tensor_overhead() - sizeof(ggml_tensor) <= kMaxObjectHeaderBytes &&
         ggml_backend_dev_backend_reg(cpu)->api_version == GGML_BACKEND_API_VERSION &&
         std::strcmp(ggml_op_name(GGML_OP_CUSTOM), "CUSTOM") == 0;
}

ggml_backend_reg_t load() {
  if (void* other = bridge::better_shim(bridge::fit_between(kCompiledFor, running_ggml()))) {
    return reinterpret_cast<ggml_backend_init_t>(other)();
  }
  if (!bridge::admit(kCompiledFor, running_ggml())) return nullptr;
  ggml_backend_dev_t cpu = ggml_backend_dev_by_type(GGML_BACKEND_DEVICE_TYPE_CPU);
  if (cpu == nullptr) return nullptr;
  if (!has_our_layout(cpu)) {
    std::fputs(
        "llm-dyno plug-in: not loaded: this program's ggml was built from other headers, or with "
        "other options. Run the program with: llm-dyno exec --source SOURCE_FOLDER -- PROGRAM\n",
        stderr);
    return nullptr;
  }
  offer_weight_buffers(cpu);
  take_over_graphs(cpu);
  // A server lists its backends nowhere, and its speed must not pass for ours if we did not load.
  if (std::getenv("LLM_DYNO_PLUGIN_ANNOUNCE") != nullptr) {
    std::fputs("llm-dyno plug-in: loaded\n", stderr);
  }
  return registration();
}

}  // namespace

extern "C" [[gnu::visibility("default")]] bridge::Fit dyno_shim_fit() {
  return bridge::fit_between(kCompiledFor, running_ggml());
}

extern "C" [[gnu::visibility("default")]] ggml_backend_reg_t ggml_backend_init() {
  static ggml_backend_reg* const entry = load();
  return entry;
}

}  // namespace dyno::plugin::shim
