#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "backends/launch/launcher.h"
#include "results/properties.h"

// The two shell scripts that run behind a launcher, supervisor.sh and inspector.sh. Names reach
// them as arguments, and never as part of a script.
namespace dyno {

// Every line that the scripts print for us starts with this.
inline constexpr std::string_view kScriptMark = "llm-dyno: ";
// The supervisor prints this once it has started a program that listens on a port.
inline constexpr std::string_view kStartedMark = "llm-dyno: started";
// The supervisor prints this in place of starting a program whose port is in use.
inline constexpr std::string_view kPortTakenMark = "llm-dyno: port taken";
// A printed command shows this name in place of the supervisor's text.
inline constexpr std::string_view kSupervisorName = "SUPERVISOR";

// Puts a script on one line, without its comments, so that it passes through any login shell. The
// script must have comments only on lines of their own, and no single quote or backslash in its
// code.
std::string on_one_line(std::string_view script);

const std::string& supervisor_script();

struct Supervision {
  std::map<std::string, std::string> variables{};
  int silence_seconds = 0;  // The program ends after this long without input. 0 means never.
  int port = 0;             // Unless it is 0, this port must be free for the program to start.
};

// Makes a command whose program ends, with its children and nothing else, when standard input
// closes or falls silent. Killing a launcher or ssh does not reach into a container or another
// host, but closing its input does.
ProcessCommand supervised(const Launcher& launcher, const std::vector<std::string>& program,
                          const Supervision& supervision);

struct HostFacts {
  std::string program;  // This is the path of the first candidate that exists there.
  Properties versions;  // These cover the kernel, drivers, ROCm, Mesa and the program's checksum.
};

// Throws, with the cause, if the launcher fails or finds none of the candidates.
HostFacts inspect_host(const Launcher& launcher,
                       const std::map<std::string, std::string>& variables,
                       const std::vector<std::string>& candidates);

// Prints a command as it would be typed into a shell, with kSupervisorName for that script.
std::string shell_text(const ProcessCommand& command);

}  // namespace dyno
