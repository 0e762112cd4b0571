#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "dyno/tuner.h"

// Runs a GGUF model on llm-dyno's CPU kernels; examples/embed_engine.cc shows how. A failure is
// thrown as std::runtime_error, whose message gives the cause and what to do about it.
namespace dyno {

struct EngineOptions {
  int threads = 0;     // 0 starts one thread on each performance core.
  int context = 4096;  // The maximum number of tokens in each sequence.
  int sequences = 1;
  std::string kv_type = "f16";      // The KV cache's type: "f16", "bf16", "q8_0" or "q4_0".
  std::filesystem::path adapter{};  // The GGUF file of a LoRA adapter, or empty.
  // In startup mode the constructor tunes decode for one sequence, then decode for all sequences
  // together, and then prefill.
  TunerOptions tuning{};
  // "repacked" copies the weights into the fastest order, and some types grow. "in-place" reads
  // them from the file, which may be larger than memory and must not change while the engine lives.
  // "auto" repacks as much as leaves memory to spare.
  std::string layout = "auto";
  // Turn this off where several engines run at once, which would all take the same cores.
  bool pins_threads = true;
};

// How an engine holds its weights.
struct LayoutReport {
  std::string name;           // "repacked", "in-place" or "mixed".
  double repacked_share = 0;  // This share of the matrices' stored bytes was repacked.
  double growth = 0;          // The weights take this share more memory than as stored.
};

// The thread that makes an engine is one of its workers, and by default is pinned to a core while
// the engine lives. Use it from that thread alone.
class Engine {
 public:
  explicit Engine(const std::filesystem::path& model, const EngineOptions& options = {});
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  ~Engine();

  LayoutReport layout() const;

  int vocabulary() const;
  std::vector<int> encode(std::string_view text);
  // Returns the token's bytes, which may be only a part of a UTF-8 character.
  std::string text_of(int token);
  bool ends_generation(int token);

  // Appends tokens to a sequence, and returns the last one's logits. They are valid until the
  // next forward pass.
  std::span<const float> forward(std::span<const int> tokens, int sequence = 0);
  // Appends tokens[i] to sequences[i], all in one pass, and returns a row of logits for each.
  std::span<const float> step(std::span<const int> tokens, std::span<const int> sequences);

  int position(int sequence = 0) const;
  // Drops a sequence's KV cache from `position` on. If a sliding window has already evicted entries
  // which that position needs, the whole sequence is dropped; position() tells which happened.
  // A model with recurrent layers, such as Qwen3.5, always drops the whole sequence.
  void rewind(int position, int sequence = 0);

  // Returns the kernel plans that forward passes have used so far.
  std::map<Request, Choice> plans() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace dyno
