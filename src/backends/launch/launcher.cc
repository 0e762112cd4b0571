#include "backends/launch/launcher.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/os/environment.h"
#include "base/text.h"
#include "base/units.h"

namespace dyno {
namespace {

// Even a brief program may have to wait for a container to start, or for a job to be scheduled.
constexpr double kBriefSeconds = 120;

constexpr std::string_view kRemoteLaunchers[] = {"adb", "autossh", "kubectl", "oc",
                                                 "rsh", "srun",    "ssh",     "tsh"};
constexpr std::string_view kContainerLaunchers[] = {"docker", "podman", "toolbox", "distrobox",
                                                    "distrobox-enter"};
// With one of these, a container's launcher may talk to another machine's daemon.
constexpr std::string_view kRemoteDaemonFlags[] = {"-H",       "--host",       "--context",
                                                   "--remote", "--connection", "--url"};

// The remote shell is left to expand a leading "~/", and nothing else.
std::string remote_word(const std::string& word) {
  return word.starts_with("~/") ? "~/" + shell_word(word.substr(2)) : shell_word(word);
}

// docker, podman and kubectl pass standard input on only when they are given -i.
std::vector<std::string> with_standard_input(std::vector<std::string> launcher) {
  for (size_t index = 0; index + 1 < launcher.size(); ++index) {
    const std::string name = Path(launcher[index]).filename().string();
    if ((name != "docker" && name != "podman" && name != "kubectl") ||
        (launcher[index + 1] != "exec" && launcher[index + 1] != "run")) {
      continue;
    }
    if (std::count(launcher.begin(), launcher.end(), "-i") == 0) {
      launcher.insert(launcher.begin() + static_cast<int64_t>(index) + 2, "-i");
    }
    break;
  }
  return launcher;
}

}  // namespace

ProcessCommand Launcher::command(const std::vector<std::string>& words) const {
  std::vector<std::string> all = with_standard_input(prefix);
  all.insert(all.end(), words.begin(), words.end());
  for (std::string& word : all) word = ssh ? remote_word(word) : expand_home(word).string();
  if (!ssh) return {all};
  std::vector<std::string> client{"ssh", "-T"};
  if (ssh->port != 0) client.insert(client.end(), {"-p", std::to_string(ssh->port)});
  // ssh keeps the first value of an option, so the user's own flags go before ours.
  client.insert(client.end(), ssh->flags.begin(), ssh->flags.end());
  // ControlPath=none rules out a shared connection, which would outlive us with its tunnel.
  for (const std::string& option : std::vector<std::string>{
           "BatchMode=yes", "ControlPath=none", "RemoteCommand=none", "ConnectTimeout=15",
           "ServerAliveCountMax=3",
           fmt::format("ServerAliveInterval={}", std::max(1, ssh->silence_seconds / 3))}) {
    client.insert(client.end(), {"-o", option});
  }
  client.insert(client.end(), ssh->forwarding.begin(), ssh->forwarding.end());
  client.insert(client.end(), {"--", ssh->host, join(all, " ")});
  return {client};
}

Workers::Kind workers_behind(const std::vector<std::string>& words) {
  std::vector<std::string> names;
  for (size_t index = 0; index < words.size(); ++index) {
    // A shell's script, as in `sh -c 'ssh box ...'`, has words of its own.
    const bool is_script = index > 0 && (words[index - 1] == "-c" || words[index - 1] == "-lc");
    for (const std::string_view word : split(words[index], is_script ? ' ' : '\n')) {
      names.push_back(word.starts_with('-') ? std::string(word.substr(0, word.find('=')))
                                            : Path(word).filename().string());
    }
  }
  const auto has_one_of = [&](const auto& known) {
    return std::find_first_of(names.begin(), names.end(), std::begin(known), std::end(known)) !=
           names.end();
  };
  if (has_one_of(kRemoteLaunchers)) return Workers::Kind::kRemote;
  if (!has_one_of(kContainerLaunchers)) return Workers::Kind::kOurChildren;
  return has_one_of(kRemoteDaemonFlags) ? Workers::Kind::kRemote : Workers::Kind::kContainer;
}

CapturedOutput run_briefly(const ProcessCommand& command, const std::string& input) {
  ChildProcess process(command);
  process.send_line(input);
  const Deadline deadline(kBriefSeconds);
  CapturedOutput captured;
  while (!process.is_over()) {
    const ChildProcess::Pieces pieces = process.read_some(deadline);
    if (std::ssize(captured.text) < kMebibyte) captured.text += pieces.output + pieces.errors;
  }
  captured.exit = process.wait(deadline);
  return captured;
}

}  // namespace dyno
