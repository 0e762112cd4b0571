#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "dyno/tuner.h"

// A GGUF model on llm-dyno's CPU kernels. examples/embed_engine.cc shows a use. Failures are
// thrown as std::runtime_error, with the cause and the next step.
namespace dyno {

struct EngineOptions {
  int threads = 0;     // 0 for one on each fast core.
  int context = 4096;  // The most tokens in each sequence.
  int sequences = 1;
  std::string kv_type = "f16";      // Or "bf16" or "q8_0".
  std::filesystem::path adapter{};  // A LoRA adapter, if any.
  // In startup mode the constructor tunes decoding of one sequence and of all, then prompts.
  TunerOptions tuning{};
};

// The thread that makes an engine is one of its workers, and is pinned to a core while the engine
// lives. Use it from that thread alone.
class Engine {
 public:
  explicit Engine(const std::filesystem::path& model, const EngineOptions& options = {});
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  ~Engine();

  int vocabulary() const;
  std::vector<int> encode(std::string_view text);
  // The token's bytes, which may be part of a character.
  std::string text_of(int token);
  bool ends_generation(int token);

  // Appends tokens to a sequence, and returns the last one's logits. Logits are valid until the
  // next pass.
  std::span<const float> forward(std::span<const int> tokens, int sequence = 0);
  // Appends tokens[i] to sequences[i], all in one pass, and returns a row of logits for each.
  std::span<const float> step(std::span<const int> tokens, std::span<const int> sequences);

  int position(int sequence = 0) const;
  // Forgets a sequence from `position` on. If a sliding window has since dropped what that
  // position needs, it forgets all of it; see position().
  void rewind(int position, int sequence = 0);

  // The plans that passes have used so far.
  std::map<Request, Choice> plans() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace dyno
