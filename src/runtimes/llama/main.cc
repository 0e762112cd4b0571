// The llama runtime drives an installed llama.cpp through its public headers. Its one argument is
// the name of a ggml device; with none, llama.cpp chooses.
#include <llama.h>

#include <cstdio>
#include <ctime>
#include <thread>

#include "base/error.h"
#include "base/os/system.h"
#include "base/text.h"
#include "base/units.h"
#include "runtimes/llama/llama_parts.h"

namespace dyno {
namespace {

bool is_gpu(ggml_backend_dev_t device) {
  const auto type = ggml_backend_dev_type(device);
  return type == GGML_BACKEND_DEVICE_TYPE_GPU || type == GGML_BACKEND_DEVICE_TYPE_IGPU;
}

// Builds with loadable backends keep them beside libllama.
void start_llama() {
  llama_log_set(
      [](ggml_log_level level, const char* text, void* /*user*/) {
        if (level == GGML_LOG_LEVEL_WARN || level == GGML_LOG_LEVEL_ERROR) std::fputs(text, stderr);
      },
      nullptr);
  for (const Path& library : loaded_libraries()) {
    if (ggml_backend_reg_count() == 0 && library.filename().string().starts_with("libllama")) {
      ggml_backend_load_all_from_path(library.parent_path().c_str());
    }
  }
  if (ggml_backend_reg_count() == 0) ggml_backend_load_all();
  llama_backend_init();
}

// `name` is a device such as "Vulkan1", or a backend such as "cuda", which means its first device.
ggml_backend_dev_t find_device(const std::string& name) {
  std::vector<std::string> names;
  for (size_t index = 0; index < ggml_backend_dev_count(); ++index) {
    ggml_backend_dev_t device = ggml_backend_dev_get(index);
    if (!is_gpu(device) && ggml_backend_dev_type(device) != GGML_BACKEND_DEVICE_TYPE_CPU) continue;
    names.emplace_back(ggml_backend_dev_name(device));
    const char* kind = ggml_backend_reg_name(ggml_backend_dev_backend_reg(device));
    if (equal_ignoring_case(names.back(), name) || equal_ignoring_case(kind, name)) return device;
  }
  throw Unavailable("this llama.cpp has no device '{}'. It has: {}.", name, join(names, ", "));
}

ggml_backend_dev_t usual_device() {
  for (const auto type : {GGML_BACKEND_DEVICE_TYPE_GPU, GGML_BACKEND_DEVICE_TYPE_IGPU}) {
    if (ggml_backend_dev_t device = ggml_backend_dev_by_type(type)) return device;
  }
  return find_device("CPU");
}

// Lists features such as "SSE3 AVX2 FMA", which tell a native build from a generic one.
std::string features_of(ggml_backend_dev_t device) {
  ggml_backend_reg_t backend = ggml_backend_dev_backend_reg(device);
  std::string text = fmt::format("ggml {} {}", ggml_version(), ggml_backend_dev_name(device));
  const auto list =
      find_procedure<ggml_backend_get_features_t>(device, "ggml_backend_get_features");
  for (const ggml_backend_feature* feature = list == nullptr || is_gpu(device) ? nullptr
                                                                               : list(backend);
       feature != nullptr && feature->name != nullptr; ++feature) {
    text += fmt::format(" {}", feature->name);
  }
  return text;
}

class LlamaProvider final : public Provider {
 public:
  explicit LlamaProvider(const std::string& name) : is_named_(!name.empty()) {
    start_llama();
    device_ = is_named_ ? find_device(name) : usual_device();
  }

  protocol::Described describe() override {
    protocol::Described described{
        .device = std::string(trim(ggml_backend_dev_description(device_))),
        .instruction_set = features_of(device_),
        .on_cpu = !is_gpu(device_)};
    for (size_t index = 0; index < ggml_backend_dev_count(); ++index) {
      ggml_backend_dev_t device = ggml_backend_dev_get(index);
      if (!is_gpu(device)) continue;
      ggml_backend_dev_props facts{};
      ggml_backend_dev_get_props(device, &facts);
      described.gpus.push_back({facts.name, facts.description,
                                static_cast<int64_t>(facts.memory_total),
                                facts.type == GGML_BACKEND_DEVICE_TYPE_IGPU,
                                facts.device_id == nullptr ? "" : facts.device_id});
    }
    if (is_named_) {
      std::erase_if(described.gpus, [&](const protocol::GpuInfo& gpu) {
        return gpu.name != ggml_backend_dev_name(device_);
      });
    }
    return described;
  }

  std::unique_ptr<Session> load(const protocol::Load& request, protocol::Loaded& times) override {
    if (ggml_backend_dev_type(device_) == GGML_BACKEND_DEVICE_TYPE_GPU &&
        !request.settings.contains("gpu_layers")) {
      require_room(request.model);
    }
    return load_llama_session(request, is_named_ ? device_ : nullptr, times);
  }

  std::vector<Result> probe(int64_t max_buffer_bytes) override {
    return probe_ggml_device(device_, max_buffer_bytes);
  }

  std::unique_ptr<Device> make_device(int threads) override {
    return make_ggml_device(device_, threads);
  }

  CaseAllowances allowances() const override {
    // ggml rounds activations to the weights' own float type, and accumulates attention in FP16.
    return {.min_tolerance = 0.06,
            .min_rotation_bytes = is_gpu(device_) ? 512 * kMebibyte : 0,
            .needs_rehearsal = true,
            .draw_other_type = draw_ggml_weights,
            .decode_other_type = decode_ggml_weights};
  }

  // OpenMP's idle threads spin for longer than a whole sample, so this waits until they sleep.
  void rest() override {
    for (int wait = 0; wait < 100; ++wait) {
      const std::clock_t before = std::clock();
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
      if (std::clock() - before < CLOCKS_PER_SEC / 2000) return;
    }
  }

 private:
  // Every layer goes to the GPUs, so that a result never hides a share on the CPU.
  void require_room(const Path& path) const {
    int64_t free_bytes = 0;
    for (size_t index = 0; index < ggml_backend_dev_count(); ++index) {
      ggml_backend_dev_t device = ggml_backend_dev_get(index);
      size_t own = 0;
      size_t total = 0;
      if (is_named_ ? device == device_ : is_gpu(device)) {
        ggml_backend_dev_memory(device, &own, &total);
      }
      free_bytes += static_cast<int64_t>(own);
    }
    const GgufModel model(path);
    const Tensor* embedding = model.find("token_embd.weight");  // It stays in the host's memory.
    const int64_t needed = model.weight_bytes() - (embedding == nullptr ? 0 : embedding->bytes);
    if (free_bytes == 0 || needed <= free_bytes) return;
    throw Unavailable(
        "the model needs {} of GPU memory and {} is free. Use --backend llama:cpu, or llama-bench "
        "with -ngl.",
        format_bytes(needed), format_bytes(free_bytes));
  }

  bool is_named_;
  ggml_backend_dev_t device_ = nullptr;
};

}  // namespace
}  // namespace dyno

int main(int count, char** words) {
  const std::string device = count > 1 ? words[1] : "";
  return dyno::serve_requests([&] { return std::make_unique<dyno::LlamaProvider>(device); });
}
