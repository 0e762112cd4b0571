#pragma once

#include <string>
#include <variant>
#include <vector>

#include "measure/result.h"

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

struct Described {
  std::string device;
  std::string instruction_set;
  std::string compiler;
  std::string build_type;
  bool optimized = true;
  std::string executable;
  std::vector<std::string> libraries;  // Their paths, under the names that the loader looked for.
};

struct Load {
  std::string model;
  int threads = 0;
  std::string kv_type;
  int context = 0;
  std::string lora{};  // An adapter's path, or empty.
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
};

struct Measured {
  double seconds = 0;
};

// The same test, with a timer between its operations.
struct Profile {
  bool prefill = false;
  int tokens = 0;
  int depth = 0;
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

// Loads a model of its own. Answered by any number of Text, then Generated.
struct Generate {
  std::string model;
  int threads = 0;
  std::string kv_type;
  std::string prompt;
  int most_tokens = 0;
  std::string lora{};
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

struct Probe {
  int64_t most_buffer_bytes = 0;
};

struct Probed {
  std::vector<Result> results;
};

using Message =
    std::variant<Hello, Failure, Describe, Described, Load, Loaded, Measure, Measured, Profile,
                 Profiled, Prepare, Sample, Generate, Text, Generated, Probe, Probed>;

// One line, without its newline.
std::string encode(const Message& message);

// Ignores keys that it does not know. Throws for anything that is not a message.
Message decode(std::string_view line);

}  // namespace dyno::protocol
