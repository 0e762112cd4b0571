#include "formats/failure_signs.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"
#include "formats/plain_text.h"

namespace dyno {
namespace {

constexpr size_t kQuotedLineBytes = 240;

struct Sign {
  std::string_view cause;
  std::string_view summary;
  std::string_view texts;  // Alternatives are separated by "|".
};

// The order gives each sign its rank. The bare word "error" is not a sign, because ROCm prints it
// for harmless fallbacks.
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
    {kNotFound, "the program was not found", "failed (exit 127)"},
    {kNotFound, "a library of the program was not found",
     "error while loading shared libraries|]: Library not loaded"},
    {"container", "the container did not start",
     "Error: failed to start container|Error: unable to find user|Error: no container with|Error "
     "response from daemon"},
    {"crash", "it crashed",
     "GGML_ASSERT(|terminate called|Segmentation fault|(core dumped)|failed (exit |error: failed "
     "to run "},
    {"timeout", "it ran past its deadline", "failed (timeout"},
};

// Shells, launchers and container runtimes report a missing program in these words (lower-cased).
constexpr std::string_view kWordsForMissing =
    "not found|no such file or directory|unknown command|is not recognized as|"
    "cannot find the path|nicht gefunden|introuvable|aucun fichier|no encontrad|no se encontr|"
    "no existe el|non trovato|não encontrado|не найдена|未找到命令|没有那个文件|見つかりません";
// These match a benchmark's name together with the punctuation around it in such a message.
constexpr std::string_view kProgramNames =
    "bench:|bench :|bench'|bench’|bench\"|bench`|bench.exe|bench not|"
    "/llama:|: llama:|'llama'|‘llama’|executable file";
constexpr std::string_view kLaunchers[] = {"sh",      "bash", "dash", "zsh",   "ksh",     "fish",
                                           "tcsh",    "env",  "nice", "nohup", "timeout", "taskset",
                                           "numactl", "sudo", "time", "stdbuf"};

// Drivers and the model loader use the same words for other files, so the line must name a
// benchmark or come from a launcher. A launcher may be missing some other program that the run did
// not need, so any other sign outranks that.
std::optional<LogFailure> missing_program_in(std::string_view line) {
  const std::string lower = to_lower(excerpt_of(line, 4 * kQuotedLineBytes));
  if (!mentions_any(lower, kWordsForMissing) || mentions(lower, ".gguf")) return std::nullopt;
  std::string_view speaker = std::string_view(lower).substr(0, lower.find(':'));
  speaker.remove_prefix(speaker.find_last_of("/-") + 1);
  const bool names_program = mentions_any(lower, kProgramNames) || lower.ends_with("-bench");
  if (!names_program && !speaker.ends_with(".sh") &&
      std::count(std::begin(kLaunchers), std::end(kLaunchers), speaker) == 0) {
    return std::nullopt;
  }
  return LogFailure{
      std::string(kNotFound),
      fmt::format("the program was not found: {}", excerpt_of(line, kQuotedLineBytes)),
      names_program ? -1 : static_cast<int>(std::size(kSigns))};
}

std::optional<LogFailure> listed_sign_in(std::string_view line) {
  // ggml says this when it needs a larger buffer, and then allocates one.
  if (mentions(line, "failed to allocate graph, reserving")) return std::nullopt;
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
    return LogFailure{
        std::string(kSigns[rank].cause),
        fmt::format("{}: {}", kSigns[rank].summary, excerpt_of(line, kQuotedLineBytes)), rank};
  }
  return std::nullopt;
}

}  // namespace

std::optional<LogFailure> failure_sign_in(std::string_view line) {
  std::optional<LogFailure> sign = listed_sign_in(line);
  // A missing library is reported in the same words as a missing program.
  if (!sign || sign->cause != kNotFound) keep_best(sign, missing_program_in(line));
  return sign;
}

std::optional<LogFailure> failure_in(std::string_view log) {
  std::optional<LogFailure> best;
  for (const std::string_view line : split(log, '\n')) keep_best(best, failure_sign_in(line));
  return best;
}

}  // namespace dyno
