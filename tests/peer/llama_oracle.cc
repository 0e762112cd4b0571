#include "peer/llama_oracle.h"

#include "base/error.h"

#ifdef DYNO_HAVE_LLAMA

#include <llama.h>

#include <cstdio>
#include <cstring>
#include <memory>

namespace dyno::test::oracle {
namespace {

using Model = std::unique_ptr<llama_model, decltype(&llama_model_free)>;

Model load(const Path& path, bool vocabulary_only) {
  llama_log_set(
      [](ggml_log_level level, const char* text, void* /*user*/) {
        if (level == GGML_LOG_LEVEL_ERROR) std::fputs(text, stderr);
      },
      nullptr);
  llama_backend_init();
  llama_model_params parameters = llama_model_default_params();
  parameters.vocab_only = vocabulary_only;
  parameters.n_gpu_layers = 0;
  Model model(llama_model_load_from_file(path.c_str(), parameters), llama_model_free);
  if (!model) throw Error("llama.cpp cannot load {}", path.string());
  return model;
}

}  // namespace

bool is_installed() {
  return true;
}

std::vector<std::vector<int>> tokenize(const Path& model, const std::vector<std::string>& texts) {
  const Model loaded = load(model, true);
  std::vector<std::vector<int>> results;
  for (const std::string& text : texts) {
    std::vector<int>& tokens = results.emplace_back(3 * text.size() + 8);
    tokens.resize(llama_tokenize(llama_model_get_vocab(loaded.get()), text.data(),
                                 static_cast<int>(text.size()), tokens.data(),
                                 static_cast<int>(tokens.size()), true, true));
  }
  return results;
}

std::vector<float> logits(const Path& model, std::span<const int> tokens, Kernels kernels,
                          const Path& adapter, TensorType cache_type) {
  const Model loaded = load(model, false);
  const int count = static_cast<int>(tokens.size());
  llama_context_params parameters = llama_context_default_params();
  parameters.n_ctx = parameters.n_batch = count;
  if (kernels == Kernels::kOwn) parameters.n_ubatch = 16;  // BLAS takes batches from 32 on.
  parameters.n_threads = parameters.n_threads_batch = 1;
  // llama.cpp's flash attention sums in F16, so its plain attention is the better reference.
  // Only flash attention reads quantized values.
  parameters.flash_attn_type =
      is_quantized(cache_type) ? LLAMA_FLASH_ATTN_TYPE_ENABLED : LLAMA_FLASH_ATTN_TYPE_DISABLED;
  // A build for SSE alone would spend most of its time converting F16 values.
  parameters.type_k = parameters.type_v = static_cast<ggml_type>(cache_type);
  const std::unique_ptr<llama_context, decltype(&llama_free)> context(
      llama_init_from_model(loaded.get(), parameters), llama_free);
  if (context && !adapter.empty()) {
    llama_adapter_lora* lora =
        llama_adapter_lora_init(loaded.get(), adapter.c_str());  // The model owns it.
    float scale = 1;
    if (lora == nullptr || llama_set_adapters_lora(context.get(), &lora, 1, &scale) != 0) {
      throw Error("llama.cpp cannot apply {}", adapter.string());
    }
  }
  std::vector<int> copy(tokens.begin(), tokens.end());
  std::vector<int8_t> wanted(tokens.size(), 1);
  llama_batch batch = llama_batch_get_one(copy.data(), count);
  batch.logits = wanted.data();
  if (!context || llama_decode(context.get(), batch) != 0) {
    throw Error("llama.cpp cannot run {}", model.string());
  }
  const float* first = llama_get_logits(context.get());
  return {first,
          first + int64_t{count} * llama_vocab_n_tokens(llama_model_get_vocab(loaded.get()))};
}

double cache_bytes(const Path& model, int context) {
  const Model loaded = load(model, false);
  double mebibytes = 0;
  llama_log_set(
      [](ggml_log_level /*level*/, const char* text, void* total) {
        for (const char* key : {"KV buffer size =", "RS buffer size ="}) {
          if (const char* found = std::strstr(text, key)) {
            *static_cast<double*>(total) += std::strtod(found + std::strlen(key), nullptr);
          }
        }
      },
      &mebibytes);
  llama_context_params parameters = llama_context_default_params();
  parameters.n_ctx = context;
  parameters.swa_full = false;
  llama_free(llama_init_from_model(loaded.get(), parameters));
  llama_log_set(nullptr, nullptr);
  return mebibytes * 0x1p20;
}

bool has_type(TensorType type) {
  return static_cast<uint32_t>(type) < GGML_TYPE_COUNT;
}

std::vector<float> dequantize(TensorType type, const uint8_t* stored, int64_t count) {
  std::vector<float> values(static_cast<size_t>(count));
  ggml_get_type_traits(static_cast<ggml_type>(type))->to_float(stored, values.data(), count);
  return values;
}

}  // namespace dyno::test::oracle

#else

namespace dyno::test::oracle {

bool is_installed() {
  return false;
}

std::vector<std::vector<int>> tokenize(const Path& /*model*/,
                                       const std::vector<std::string>& /*texts*/) {
  throw Unavailable("llama.cpp is not installed");
}

std::vector<float> logits(const Path& /*model*/, std::span<const int> /*tokens*/,
                          Kernels /*kernels*/, const Path& /*adapter*/, TensorType /*cache_type*/) {
  throw Unavailable("llama.cpp is not installed");
}

double cache_bytes(const Path& /*model*/, int /*context*/) {
  throw Unavailable("llama.cpp is not installed");
}

bool has_type(TensorType /*type*/) {
  throw Unavailable("llama.cpp is not installed");
}

std::vector<float> dequantize(TensorType /*type*/, const uint8_t* /*stored*/, int64_t /*count*/) {
  throw Unavailable("llama.cpp is not installed");
}

}  // namespace dyno::test::oracle

#endif
