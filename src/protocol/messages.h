#pragma once

#include <string>
#include <variant>
#include <vector>

#include "results/result.h"

// The host and a runtime exchange these as JSON Lines. docs/runtimes.md gives the wire form.
namespace dyno::protocol {

inline constexpr int kVersion = 1;
inline constexpr int kOldestVersion = 1;  // That this host still speaks.

// A runtime's first line.
struct Hello {
  int protocol = 0;
};

// Answers any request that could not be done.
struct Failure {
  std::string status;  // "unavailable" or "error".
  std::string reason;
};

struct Describe {};

struct GpuInfo {
  std::string name;  // What the runtime takes as its argument.
  std::string description;
  int64_t memory_bytes = 0;
  bool unified = false;
  std::string bus;
};

struct Described {
  std::string device{};
  std::string instruction_set{};
  bool on_cpu = true;
  std::vector<GpuInfo> gpus{};  // That it may use.
  std::string compiler{};
  std::string build_type{};
  bool optimized = true;
  std::string executable{};
  std::vector<std::string> libraries{};  // Their paths, under the names that the loader looked for.
};

struct Load {
  std::string model;
  int threads = 0;
  std::string kv_type;
  int context = 0;
  std::string lora{};  // An adapter's path, or empty.
  int sequences = 1;
  std::string profiles{};  // The folder of tuning profiles; empty for heuristic plans.
  std::map<std::string, std::string> settings{};  // Of llama.cpp; they win over the above.
};
struct Loaded {
  double load_ms = 0;
  double upload_ms = 0;
  double first_forward_ms = 0;
};

// Times one test on the loaded model: a prompt as a batch, or tokens one by one.
struct Measure {
  bool prefill = false;
  int tokens = 0;
  int depth = 0;
  int sequences = 1;  // Each with that many tokens.
};

struct Measured {
  double seconds = 0;
};

// The same test, with a timer between its operations.
struct Profile {
  bool prefill = false;
  int tokens = 0;
  int depth = 0;
  int sequences = 1;  // Each with that many tokens.
};

struct Profiled {
  std::map<std::string, double> seconds_by_operation;
};

// Sets up a kernel case, in place of the one before, and runs it once. Answered by Measured.
struct Prepare {
  std::string name;
  std::string model;  // The path, for a case that runs one.
  int threads = 0;
  int64_t rotation_bytes = 0;  // What the copies of a rotating case must add up to.
  bool check = true;           // Against the reference; a wrong answer is a Failure.
};

// Calls the prepared case for about this long. Answered by Measured, with the median call.
struct Sample {
  double seconds = 0;
  double warm_up_seconds = 0;  // The first of them, which are not timed.
};

// On the loaded model, from an empty cache. Answered by any number of Text, then Generated.
struct Generate {
  std::string prompt;
  int most_tokens = 0;
};

struct Text {
  std::string text;
};

struct Generated {
  int prompt_tokens = 0;
  int generated_tokens = 0;
  double prefill_seconds = 0;
  double decode_seconds = 0;  // For all but the first token, which the prefill gives.
};

// Scores the start of a text on the loaded model, in windows of tokens.
struct Score {
  std::string text;
  int window = 0;
  int most_tokens = 0;
  int watched_count = 0;            // For each position.
  std::vector<int> watched_tokens;  // Where this has none for a position, the likeliest.
};

// For every position but the first of each window.
struct Scored {
  std::vector<int> tokens{};
  std::vector<double> log_probabilities{};  // Of the text's own token.
  std::vector<int> watched_tokens{};
  std::vector<double> watched_log_probabilities{};
};

// Of the loaded model's passes so far.
struct CountPlans {};

struct PlansUsed {
  int measured = 0;
  int heuristic = 0;
  std::vector<std::string> warnings{};
};

// Measures the plans that the profile lacks for these passes of a model. With no model, it measures
// a few common shapes. Answered by any number of Tuning, then Tuned.
struct Tune {
  std::string model;
  int threads = 0;
  std::string kv_type;
  int context = 0;
  std::vector<int> sequence_counts;  // Of decode steps.
  std::vector<int> prompt_sizes;
  std::string profiles;
  double budget_seconds = 0;
  bool audit = false;
};

struct Tuning {
  std::string shape;
  int done = 0;
  int total = 0;
  std::vector<Result> results;  // New ones.
};

struct Tuned {
  std::vector<Result> results{};
  std::vector<std::string> warnings{};
  int removed = 0;
};

// Lists a folder's plans, after removing its profiles if asked. Answered by Tuned.
struct Profiles {
  std::string folder;
  bool clear = false;
};

struct Probe {
  int64_t most_buffer_bytes = 0;
};

struct Probed {
  std::vector<Result> results;
};

// Reads a buffer far beyond the caches for about this long. Only the cpu runtime does.
struct ReadMemory {
  int64_t buffer_bytes = 0;
  int threads = 0;
  double seconds = 0;
};

struct MemoryRead {
  double bytes_per_second = 0;
};

using Message =
    std::variant<Hello, Failure, Describe, Described, Load, Loaded, Measure, Measured, Profile,
                 Profiled, Prepare, Sample, Generate, Text, Generated, Score, Scored, CountPlans,
                 PlansUsed, Tune, Tuning, Tuned, Profiles, Probe, Probed, ReadMemory, MemoryRead>;

// One line, without its newline.
std::string encode(const Message& message);

// Ignores keys that it does not know. Throws for anything that is not a message.
Message decode(std::string_view line);

}  // namespace dyno::protocol
