#include "formats/failure_signs.h"

#include <fmt/core.h>

#include "base/text.h"

namespace dyno {
namespace {

constexpr size_t kQuotedLineBytes = 240;

struct Sign {
  std::string_view cause;
  std::string_view summary;
  std::string_view texts;  // Between bars.
};

// The bare word "error" is no sign: ROCm prints it for fallbacks that do no harm.
constexpr Sign kSigns[] = {
    {"rpc", "the RPC server's version does not match the client's", "RPC server version mismatch"},
    {"gpu-hang", "the GPU hung", "GPU Hang|ErrorDeviceLost|DeviceLostError"},
    {"rpc", "an RPC server could not be reached", "Failed to connect to "},
    {"out-of-memory", "memory ran out",
     "ErrorOutOfDeviceMemory|ErrorOutOfHostMemory|Device memory allocation of size|Malloc "
     "failed|error: out of memory|std::bad_alloc|"
     ": failed to allocate|: unable to allocate|insufficient memory"},
    {"rpc", "an RPC server crashed", "Remote RPC server crashed"},
    {"gpu-fault", "the GPU faulted",
     "Memory access fault|HSA_STATUS_ERROR|: ROCm error|: CUDA error"},
    {"load-failure", "the model did not load",
     "error: failed to load model|error: failed to create context"},
    {"container", "the container did not start",
     "Error: failed to start container|Error: unable to find user|Error: no container with|Error "
     "response from daemon"},
    {"crash", "it crashed",
     "GGML_ASSERT(|terminate called|Segmentation fault|(core dumped)|failed (exit |error: failed "
     "to run "},
    {"timeout", "it ran past its deadline", "failed (timeout"},
};

}  // namespace

std::optional<LogFailure> failure_sign_in(std::string_view line) {
  static const auto texts = [] {
    std::vector<std::pair<std::string_view, int>> all;
    for (int rank = 0; rank < std::ssize(kSigns); ++rank) {
      for (const std::string_view text : split(kSigns[rank].texts, '|')) {
        all.emplace_back(text, rank);
      }
    }
    return all;
  }();
  for (const auto& [text, rank] : texts) {
    if (line.find(text) == std::string_view::npos) continue;
    const std::string_view quoted = trim(line).substr(0, kQuotedLineBytes);
    return LogFailure{
        std::string(kSigns[rank].cause),
        fmt::format("{}: {}", kSigns[rank].summary, quoted.substr(0, complete_utf8_length(quoted))),
        rank};
  }
  return std::nullopt;
}

std::optional<LogFailure> failure_in(std::string_view log) {
  std::optional<LogFailure> best;
  for (const std::string_view line : split(log, '\n')) keep_best(best, failure_sign_in(line));
  return best;
}

}  // namespace dyno
