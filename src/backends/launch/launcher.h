#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/os/child_process.h"
#include "hardware/load.h"

namespace dyno {

// ssh exits with this code for a failure of its own.
inline constexpr int kSshFailureCode = 255;

// A host that is reached with the system's ssh.
struct SshTarget {
  std::string host;
  int port = 0;  // 0 leaves the port to the user's SSH configuration.
  std::vector<std::string> flags{};
  int silence_seconds = 0;                // ssh gives up on a connection that is silent this long.
  std::vector<std::string> forwarding{};  // These flags of ssh open a tunnel.
};

// Says where a program runs: on this host, behind a prefix such as `docker exec box`, over SSH, or
// behind a prefix on an SSH host. Nothing of ours is installed there, and a POSIX shell is enough.
struct Launcher {
  std::vector<std::string> prefix{};
  std::optional<SshTarget> ssh{};

  bool is_direct() const { return prefix.empty() && !ssh; }
  ProcessCommand command(const std::vector<std::string>& words) const;
};

// Tells from the launchers among a command's words which processes will do its work.
Workers::Kind workers_behind(const std::vector<std::string>& words);

struct CapturedOutput {
  std::string text;  // This holds both streams.
  ProcessExit exit;
};

// Runs a program that prints little and ends soon, with `input` as its one line of input.
CapturedOutput run_briefly(const ProcessCommand& command, const std::string& input = "");

}  // namespace dyno
