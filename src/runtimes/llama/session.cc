#include <llama.h>

#include <algorithm>

#include "base/clock.h"
#include "base/error.h"
#include "base/text.h"
#include "runtimes/llama/llama_parts.h"

namespace dyno {
namespace {

// This is our engine's batch size, and llama.cpp's default ubatch.
constexpr int kBatchTokens = 512;

using LlamaModel = std::unique_ptr<llama_model, decltype(&llama_model_free)>;

std::string setting_text(const protocol::Load& request, const char* key,
                         const std::string& usual = "") {
  return request.settings.contains(key) ? request.settings.at(key) : usual;
}

int setting_count(const protocol::Load& request, const char* key, int usual) {
  return static_cast<int>(parse_integer(setting_text(request, key)).value_or(usual));
}

// Lists the CPUs in a mask such as "0xf0".
std::vector<int> masked_cpus(std::string_view mask) {
  std::vector<int> cpus;
  for (int first = 0; mask.size() > 2; first += 4, mask.remove_suffix(1)) {
    const size_t digit = std::string_view("0123456789abcdef").find(mask.back());
    for (int bit = 0; bit < 4; ++bit) {
      if ((digit >> bit & 1U) != 0) cpus.push_back(first + bit);
    }
  }
  return cpus;
}

// This says which device each weight goes to. llama.cpp keeps pointers into it.
struct LlamaLayout {
  explicit LlamaLayout(const protocol::Load& request) : shares(llama_max_devices()) {
    const std::string split_text = setting_text(request, "tensor_split");
    const std::vector<std::string_view> parts = split(split_text, '/');
    for (size_t index = 0; index < std::min(parts.size(), shares.size()); ++index) {
      shares[index] = static_cast<float>(parse_integer(parts[index]).value_or(0));
    }
    std::vector<std::string> layers(static_cast<size_t>(setting_count(request, "cpu_experts", 0)));
    if (layers.empty()) return;
    for (size_t layer = 0; layer < layers.size(); ++layer) layers[layer] = std::to_string(layer);
    pattern = fmt::format(R"(blk\.({})\.ffn_.*_exps)", join(layers, "|"));
    overrides[0] = {pattern.c_str(), ggml_backend_cpu_buffer_type()};
  }

  std::vector<float> shares;
  std::string pattern;
  llama_model_tensor_buft_override overrides[2]{};
};

// llama.cpp first reports progress when it has read the header and starts on the tensors.
LlamaModel load_model(const protocol::Load& request, const LlamaLayout& layout,
                      ggml_backend_dev_t device, double& header_ms) {
  const std::string& path = request.model;
  struct Progress {
    Stopwatch stopwatch;
    double& first_ms;
  } progress{{}, header_ms};
  const bool on_cpu =
      device != nullptr && ggml_backend_dev_type(device) == GGML_BACKEND_DEVICE_TYPE_CPU;
  ggml_backend_dev_t devices[] = {on_cpu ? nullptr : device, nullptr};
  llama_model_params parameters = llama_model_default_params();
  if (device != nullptr) parameters.devices = devices;
  parameters.n_gpu_layers = on_cpu ? 0 : setting_count(request, "gpu_layers", 999);
  parameters.tensor_split = layout.shares.data();
  if (!layout.pattern.empty()) parameters.tensor_buft_overrides = layout.overrides;
  parameters.progress_callback_user_data = &progress;
  parameters.progress_callback = [](float /*share*/, void* erased) {
    auto& state = *static_cast<Progress*>(erased);
    if (state.first_ms == 0) state.first_ms = state.stopwatch.milliseconds();
    return true;
  };
  LlamaModel model(llama_model_load_from_file(path.c_str(), parameters), llama_model_free);
  if (!model) throw Error("llama.cpp cannot load {}", path);
  return model;
}

class LlamaSession final : public Session {
 public:
  LlamaSession(LlamaModel model, const protocol::Load& request)
      : model_(std::move(model)),
        words_(llama_model_get_vocab(model_.get())),
        threads_(make_ggml_threads(setting_count(request, "threads", request.threads),
                                   masked_cpus(setting_text(request, "cpu_mask")))),
        batch_tokens_(setting_count(request, "ubatch", kBatchTokens)),
        positions_(static_cast<size_t>(request.sequences)),
        checkpoints_(positions_.size()) {
    llama_context_params parameters = llama_context_default_params();
    parameters.n_ctx = request.context * request.sequences;
    parameters.n_seq_max = request.sequences;
    parameters.n_batch = parameters.n_ubatch = batch_tokens_;
    parameters.n_threads = parameters.n_threads_batch =
        setting_count(request, "threads", request.threads);
    parameters.type_k = parameters.type_v =
        to_ggml_type(find_weight_type(setting_text(request, "kv_type", request.kv_type)).value());
    if (const int is_on = setting_count(request, "flash_attention", -1); is_on >= 0) {
      parameters.flash_attn_type =
          is_on == 1 ? LLAMA_FLASH_ATTN_TYPE_ENABLED : LLAMA_FLASH_ATTN_TYPE_DISABLED;
    }
    parameters.swa_full = false;  // llama-bench and llama-server do the same.
    context_.reset(llama_init_from_model(model_.get(), parameters));
    if (!context_) throw Error("llama.cpp cannot make a context of {} positions", request.context);
    llama_attach_threadpool(context_.get(), threads_.get(), nullptr);
    if (request.lora.empty()) return;
    llama_adapter_lora* adapter = llama_adapter_lora_init(model_.get(), request.lora.c_str());
    float scale = 1;
    if (adapter == nullptr || llama_set_adapters_lora(context_.get(), &adapter, 1, &scale) != 0) {
      throw Error("llama.cpp cannot apply {}", request.lora);
    }
  }

  int vocabulary() const override { return llama_vocab_n_tokens(words_); }
  int position(int sequence) const override { return positions_.at(sequence); }

  void rewind(int position, int sequence) override {
    llama_memory_t memory = llama_get_memory(context_.get());
    int& held = positions_.at(sequence);
    Checkpoint& saved = checkpoints_.at(sequence);
    if (position > 0 && position == saved.position && position < held &&
        llama_state_seq_set_data_ext(context_.get(), saved.state.data(), saved.state.size(),
                                     sequence, LLAMA_STATE_SEQ_FLAGS_PARTIAL_ONLY) > 0) {
      held = position;
    }
    // A recurrent state cannot go back, and a sliding window has dropped what it would need.
    if (position == 0 || (llama_model_n_swa(model_.get()) > 0 && held - position > 1) ||
        !llama_memory_seq_rm(memory, sequence, position, -1)) {
      llama_memory_seq_rm(memory, sequence, -1, -1);
      position = 0;
    }
    held = position;
    if (position < saved.position) saved.position = 0;
  }

  // As llama-server does, this saves only the recurrent state and the sliding windows.
  void checkpoint(int sequence) override {
    const llama_model* model = model_.get();
    Checkpoint& saved = checkpoints_.at(sequence);
    if (position(sequence) == saved.position ||
        !(llama_model_is_recurrent(model) || llama_model_is_hybrid(model) ||
          llama_model_n_swa(model) > 0)) {
      return;
    }
    saved.state.resize(
        llama_state_seq_get_size_ext(context_.get(), sequence, LLAMA_STATE_SEQ_FLAGS_PARTIAL_ONLY));
    const size_t written =
        llama_state_seq_get_data_ext(context_.get(), saved.state.data(), saved.state.size(),
                                     sequence, LLAMA_STATE_SEQ_FLAGS_PARTIAL_ONLY);
    saved.position = written > 0 ? position(sequence) : 0;
  }

  std::span<const float> forward(std::span<const int> tokens, int logit_tokens,
                                 int sequence) override {
    logits_.clear();
    while (!tokens.empty()) {
      const auto batch = tokens.first(std::min<size_t>(batch_tokens_, tokens.size()));
      tokens = tokens.subspan(batch.size());
      run_batch(batch, std::vector(batch.size(), sequence),
                std::clamp<int64_t>(logit_tokens - std::ssize(tokens), 0, std::ssize(batch)));
    }
    llama_synchronize(context_.get());
    return logits_;
  }

  std::span<const float> step(std::span<const int> tokens,
                              std::span<const int> sequences) override {
    logits_.clear();
    run_batch(tokens, {sequences.begin(), sequences.end()}, std::ssize(tokens));
    return logits_;
  }

  void set_timer(OperationTimer* /*timer*/) override {
    throw Unavailable("llama.cpp's pass cannot be profiled");
  }

  std::vector<int> encode(std::string_view text) override {
    if (llama_vocab_type(words_) == LLAMA_VOCAB_TYPE_NONE) {
      throw Unavailable("this model has no vocabulary");
    }
    std::vector<int> tokens(3 * text.size() + 8);
    tokens.resize(
        std::max(0, llama_tokenize(words_, text.data(), static_cast<int>(text.size()),
                                   tokens.data(), static_cast<int>(tokens.size()), true, true)));
    return tokens;
  }

  std::string decode(int token) override {
    std::string piece(1024, '\0');
    piece.resize(std::max(0, llama_token_to_piece(words_, token, piece.data(),
                                                  static_cast<int>(piece.size()), 0, false)));
    return piece;
  }

  bool ends_generation(int token) override { return llama_vocab_is_eog(words_, token); }

 private:
  struct Checkpoint {
    int position = 0;
    std::vector<uint8_t> state{};
  };

  // Runs one batch, and appends the logits of its last `needed` tokens to logits_.
  void run_batch(std::span<const int> tokens, std::vector<int> sequences, int64_t needed) {
    std::vector<int> own_tokens(tokens.begin(), tokens.end());
    std::vector<int> places;
    std::vector<int*> sequence_lists;
    for (int& sequence : sequences) {
      places.push_back(positions_.at(sequence)++);
      sequence_lists.push_back(&sequence);
    }
    std::vector<int> list_sizes(tokens.size(), 1);
    std::vector<int8_t> wanted(tokens.size());
    std::fill(wanted.end() - needed, wanted.end(), 1);
    llama_batch batch = llama_batch_get_one(own_tokens.data(), static_cast<int>(tokens.size()));
    batch.pos = places.data();
    batch.n_seq_id = list_sizes.data();
    batch.seq_id = sequence_lists.data();
    batch.logits = wanted.data();
    if (const int code = llama_decode(context_.get(), batch); code != 0) {
      throw Error("llama_decode failed with {}", code);
    }
    for (int index = batch.n_tokens - static_cast<int>(needed); index < batch.n_tokens; ++index) {
      const float* row = llama_get_logits_ith(context_.get(), index);
      logits_.insert(logits_.end(), row, row + vocabulary());
    }
  }

  LlamaModel model_;
  const llama_vocab* words_;
  GgmlThreads threads_;
  int batch_tokens_;
  std::unique_ptr<llama_context, decltype(&llama_free)> context_{nullptr, llama_free};
  std::vector<int> positions_;  // This holds the next position of each sequence.
  std::vector<Checkpoint> checkpoints_;
  std::vector<float> logits_;
};

}  // namespace

std::unique_ptr<Session> load_llama_session(const protocol::Load& request,
                                            ggml_backend_dev_t device, protocol::Loaded& times) {
  const Stopwatch stopwatch;
  const LlamaLayout layout(request);
  auto session =
      std::make_unique<LlamaSession>(load_model(request, layout, device, times.load_ms), request);
  times.upload_ms = stopwatch.milliseconds() - times.load_ms;
  return session;
}

}  // namespace dyno
