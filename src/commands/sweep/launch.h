#pragma once

#include "base/os/child_process.h"
#include "commands/sweep/plan.h"
#include "results/result.h"

// Running programs where nothing of ours is installed: under a launcher, on a worker, or both. All
// that such a place needs is a POSIX shell. Names reach it as arguments, never as part of a script.
namespace dyno::sweep {

struct Place {
  Words launcher{};
  const WorkerHost* worker = nullptr;  // Null for this host.
  int silence_seconds = 0;             // For SSH to give up after.
  Words tunnel{};                      // Flags for ssh.

  bool is_plain() const { return launcher.empty() && worker == nullptr; }
  ProcessCommand command(const Words& words) const;
};

// Printed when a supervised program has been started, or was not since its port is taken.
inline constexpr std::string_view kStartedMark = "llm-dyno: started";
inline constexpr std::string_view kPortTakenMark = "llm-dyno: port taken";

struct Supervision {
  Variables variables{};
  int silence_seconds = 0;  // Without a line on standard input. 0 for no limit.
  int port = 0;             // That must be free, if not 0.
};

// The program ends, with its children and nothing else, when standard input closes or falls silent.
// Killing a launcher or ssh does not reach into a container or another host, but that does.
ProcessCommand supervised(const Place& place, const Words& program, const Supervision& supervision);

struct PlaceFacts {
  std::string program;  // The path of the first candidate that is there.
  Properties versions;  // Of the kernel, the drivers, ROCm and Mesa, and the program's checksum.
};

// Throws, with the cause, if the place cannot be reached or has none of the programs.
PlaceFacts inspect(const Place& place, const Variables& variables, const Words& candidates);

inline constexpr std::string_view kSupervisorName = "SUPERVISOR";
const std::string& supervisor_script();

// As it would be typed into a shell, with that name in place of the script.
std::string shell_text(const ProcessCommand& command);

struct Outcome {
  std::string output;  // Both streams.
  ProcessExit exit;
};

// For programs that print little and end soon.
Outcome run_briefly(const ProcessCommand& command, const std::string& input = "");

}  // namespace dyno::sweep
