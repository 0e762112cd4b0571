#include "plugin/admission.h"

#include <ggml-backend.h>

#include <cstdio>

#include "base/error.h"
#include "base/os/environment.h"
#include "base/os/shared_library.h"
#include "base/text.h"
#include "compute/kernels/instruction_sets.h"

namespace dyno::plugin {
namespace {

// Both GCC's and LLVM's OpenMP libraries export these entry points.
struct OpenMp {
  void (*parallel)(void (*call)(void*), void* argument, unsigned threads, unsigned flags) = nullptr;
  int (*thread_number)() = nullptr;
};

// Finds the OpenMP library that ggml's CPU backend uses, so that we run on the very same threads.
const OpenMp& openmp_of_ggml() {
  static const OpenMp found = [] {
    ggml_backend_dev_t cpu = ggml_backend_dev_by_type(GGML_BACKEND_DEVICE_TYPE_CPU);
    if (cpu == nullptr) return OpenMp{};
    const auto library = SharedLibrary::containing(ggml_backend_reg_get_proc_address(
        ggml_backend_dev_backend_reg(cpu), "ggml_backend_set_n_threads"));
    if (!library) return OpenMp{};
    return OpenMp{library->function<decltype(OpenMp::parallel)>("GOMP_parallel"),
                  library->function<decltype(OpenMp::thread_number)>("omp_get_thread_num")};
  }();
  return found;
}

void run_on_ggml_threads(int threads, ThreadPool::Call call, const void* body) {
  using Job = std::pair<ThreadPool::Call, const void*>;
  Job job{call, body};
  openmp_of_ggml().parallel(
      [](void* erased) {
        const Job& own = *static_cast<Job*>(erased);
        own.first(own.second, openmp_of_ggml().thread_number());
      },
      &job, static_cast<unsigned>(threads), 0);
}

void refuse_beside_gpu() {
  if (environment_variable("LLM_DYNO_PLUGIN_WITH_GPU") == "1") return;
  for (const auto type : {GGML_BACKEND_DEVICE_TYPE_GPU, GGML_BACKEND_DEVICE_TYPE_IGPU}) {
    if (ggml_backend_dev_t gpu = ggml_backend_dev_by_type(type)) {
      throw Unavailable(
          "this llama.cpp has a GPU ({}), which could no longer take prompts for the layers that "
          "stay on the CPU. Set LLM_DYNO_PLUGIN_WITH_GPU=1 to load it all the same.",
          ggml_backend_dev_description(gpu));
    }
  }
}

}  // namespace

GgmlBuild running_ggml() {
  return {ggml_version(), ggml_commit()};
}

std::string mismatch_between(const GgmlBuild& compiled, const GgmlBuild& running) {
  const auto refusal = [](const std::string& ours, const std::string& theirs) {
    return fmt::format(
        "it was compiled for ggml {}, and this program has {}. Build it for this one with: make "
        "plugin GGML=SOURCE_FOLDER",
        ours, theirs);
  };
  const auto before_dash = [](const std::string& text) { return text.substr(0, text.find('-')); };
  if (compiled.version != before_dash(running.version)) {
    return refusal(compiled.version, running.version);
  }
  // llama.cpp also changes the backend interface without changing ggml's version, so commits are
  // compared too. Git abbreviates hashes to varying lengths.
  const std::string commit = before_dash(running.commit);
  if (compiled.commit.empty() || commit == "unknown" || compiled.commit.starts_with(commit)) {
    return "";
  }
  return refusal("at commit " + compiled.commit.substr(0, commit.size()), commit);
}

bool is_same_build(const GgmlBuild& compiled, const GgmlBuild& running) {
  return mismatch_between(compiled, running).empty() &&
         compiled.commit.empty() == running.commit.starts_with("unknown");
}

PluginContext make_plugin_context() {
  if (std::string_view(ggml_op_name(GGML_OP_FLASH_ATTN_EXT)) != "FLASH_ATTN_EXT") {
    throw Unavailable(
        "this program's ggml numbers its operations otherwise. Build it for this one with: make "
        "plugin GGML=SOURCE_FOLDER");
  }
  const KernelSet& kernels = selected_kernel_set();
  if (&kernels == &kReferenceKernels && environment_variable("LLM_DYNO_ISA").empty()) {
    throw Unavailable("we have no fast kernels for this processor.");
  }
  if (openmp_of_ggml().parallel == nullptr || openmp_of_ggml().thread_number == nullptr) {
    throw Unavailable(
        "this llama.cpp has no OpenMP threads to share, and two sets would fight for the cores. "
        "Build it with -DGGML_OPENMP=ON.");
  }
  refuse_beside_gpu();
  const std::string profiles = environment_variable("LLM_DYNO_PLUGIN_PROFILES");
  return {kernels, survey_machine(), run_on_ggml_threads,
          profiles.empty() ? profile_folder() : Path(profiles == "none" ? "" : profiles)};
}

void* find_in_other_plugin(const char* fits_symbol, const char* wanted_symbol) {
  const std::string others = environment_variable("LLM_DYNO_OTHER_PLUGINS");
  for (const std::string_view path : split(others, ':')) {
    const std::optional<SharedLibrary> library = SharedLibrary::load(path);
    if (!library) continue;
    const auto fits = library->function<bool (*)()>(fits_symbol);
    if (fits != nullptr && fits()) return library->symbol(wanted_symbol);
  }
  return nullptr;
}

void say(std::string_view text) {
  std::fputs(fmt::format("llm-dyno plug-in: {}\n", printable(text)).c_str(), stderr);
}

}  // namespace dyno::plugin
