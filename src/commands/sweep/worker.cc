#include "commands/sweep/worker.h"

#include <algorithm>
#include <cmath>

#include "backends/launch/scripts.h"
#include "base/error.h"
#include "base/os/interrupt.h"
#include "base/os/local_port.h"
#include "base/text.h"

namespace dyno::sweep {
namespace {

constexpr double kReadySeconds = 120;
constexpr double kBusySeconds = 5;
constexpr double kStopSeconds = 5;
constexpr double kHeartbeatSeconds = 0.5;
constexpr int kRoundTrips = 3;
constexpr size_t kKeptLogBytes = 65536;
constexpr size_t kShownLogLines = 10;
constexpr const char* kLoopback = "127.0.0.1";

}  // namespace

Launcher ServerLaunch::launcher() const {
  return {host.launcher.value_or(environment.launcher),
          SshTarget{host.host, host.ssh_port, host.ssh_flags, link.silence_seconds}};
}

Words ServerLaunch::candidates() const {
  const Path given = host.rpc_server.empty() ? environment.rpc_server : host.rpc_server;
  const Words names{"rpc-server", "ggml-rpc-server"};
  Words all;
  if (!given.empty()) all.push_back(given.string());
  if (!given.empty() && std::count(names.begin(), names.end(), given.filename().string()) == 0) {
    return all;
  }
  for (const Path& folder : given.empty()
                                ? std::vector{Path(environment.llama_bench).parent_path(), Path()}
                                : std::vector{given.parent_path()}) {
    for (const std::string& name : names) {
      if (std::count(all.begin(), all.end(), (folder / name).string()) == 0) {
        all.push_back((folder / name).string());
      }
    }
  }
  return all;
}

ProcessCommand ServerLaunch::command(const std::string& program,
                                     const std::string& local_port) const {
  Words words{program,
              "-H",
              link.is_direct ? host.rpc_host : kLoopback,
              "-p",
              std::to_string(host.rpc_port),
              "-c"};
  words.insert(words.end(), host.flags.begin(), host.flags.end());
  Launcher where = launcher();
  if (where.ssh && !link.is_direct) {
    where.ssh->forwarding = {"-o", "ExitOnForwardFailure=yes", "-L",
                             fmt::format("{0}:{1}:{0}:{2}", kLoopback, local_port, host.rpc_port)};
  }
  return supervised(where, words, {environment.variables, link.silence_seconds, host.rpc_port});
}

std::string ServerLaunch::endpoint(const std::string& local_port) const {
  return link.is_direct ? fmt::format("{}:{}", host.rpc_host, host.rpc_port)
                        : fmt::format("{}:{}", kLoopback, local_port);
}

Worker::Worker(const ServerLaunch& launch, const std::string& program)
    : launch_(launch),
      local_port_(launch.link.is_direct ? 0 : free_local_port()),
      endpoint_(launch.endpoint(std::to_string(local_port_))),
      process_(launch.command(program, std::to_string(local_port_))),
      thread_([this] { send_heartbeats(); }) {}

Worker::~Worker() {
  begin_stopping();
  thread_.join();
}

void Worker::send_heartbeats() {
  try {
    const Deadline never(HUGE_VAL);
    for (Stopwatch since_beat; !process_.is_over() && !should_stop_;) {
      if (since_beat.seconds() >= kHeartbeatSeconds) {
        process_.send_line("");
        since_beat = {};
      }
      const ChildProcess::Pieces pieces = process_.read_some(never);
      const std::lock_guard lock(mutex_);
      log_ += pieces.output + pieces.errors;
      log_.erase(0, log_.size() - std::min(log_.size(), kKeptLogBytes));
    }
    const ProcessExit exit = process_.wait(Deadline(kStopSeconds));
    const std::lock_guard lock(mutex_);
    exit_ = exit;
  } catch (const std::exception&) {  // The destructor ends ssh, which also stops the server.
  }
  is_alive_ = false;
}

bool Worker::has_logged(std::string_view text) const {
  const std::lock_guard lock(mutex_);
  return log_.find(text) != std::string::npos;
}

void Worker::await_ready() {
  const std::string address = endpoint_.substr(0, endpoint_.find(':'));
  const int port = launch_.link.is_direct ? launch_.host.rpc_port : local_port_;
  // HELLO is sent only once our own server has started, so that another program on the port is left
  // alone.
  for (const Deadline deadline(kReadySeconds); handshake_.kind != Handshake::Kind::kGreeted;
       std::this_thread::sleep_for(std::chrono::milliseconds(20))) {
    throw_if_interrupted();
    if (!is_alive()) throw Error("{}", explain_death());
    if (has_logged("administratively prohibited")) {
      throw Error("{}", explain("forbids tunnels. Set AllowTcpForwarding in its sshd_config, or "
                                "use link = \"direct\""));
    }
    if (deadline.has_passed()) {
      throw Error("{}", explain(fmt::format(
                            "did not answer at {} within {} s. Check the address and any firewall",
                            endpoint_, kReadySeconds)));
    }
    if (has_logged(kStartedMark)) handshake_ = shake_hands(address, port, kBusySeconds);
    if (handshake_.kind == Handshake::Kind::kSilent && is_alive()) {
      throw Error("{}", explain("is busy: it takes the connection and does not answer. It serves "
                                "one client at a time, so end the other one"));
    }
  }
  for (int trip = 1; trip < kRoundTrips; ++trip) {
    const Handshake again = shake_hands(address, port, kBusySeconds);
    if (again.kind == Handshake::Kind::kGreeted) {
      handshake_.round_trip_seconds =
          std::min(handshake_.round_trip_seconds, again.round_trip_seconds);
    }
  }
  if (!is_alive()) throw Error("{}", explain_death());
}

std::string Worker::explain(std::string_view problem) const {
  const std::lock_guard lock(mutex_);
  std::string own;
  for (const std::string_view line : split(log_, '\n')) {
    // The supervisor's marks are left out, and so is ssh's note of each HELLO that came too early.
    if (!line.starts_with(kScriptMark) && !line.starts_with("channel ")) {
      own.append(line).push_back('\n');
    }
  }
  const std::string ending = last_lines(own, kShownLogLines);
  return fmt::format("the worker {} {}.{}", launch_.host.host, problem,
                     ending.empty() ? "" : " Its log ends:\n" + ending);
}

std::string Worker::explain_death() const {
  if (has_logged(kPortTakenMark) || has_logged("Address already in use")) {
    return explain(
        fmt::format("has its port {} in use by another program, which is left alone. End that, or "
                    "set another rpc_port",
                    launch_.host.rpc_port));
  }
  if (has_logged("Failed to create server socket")) {
    return explain(
        fmt::format("could not listen on its port {}: that is in use, or the address is not its "
                    "own. Check rpc_host and rpc_port",
                    launch_.host.rpc_port));
  }
  std::unique_lock lock(mutex_);
  const ProcessExit exit = exit_;
  lock.unlock();
  if (exit.code == kSshFailureCode) {
    return explain("was lost: the SSH connection failed or timed out");
  }
  return explain(fmt::format("died: its server {}",
                             exit.code > kShellSignalBase
                                 ? ProcessExit{0, exit.code - kShellSignalBase}.describe()
                                 : exit.describe()));
}

}  // namespace dyno::sweep
