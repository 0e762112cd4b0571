#include "base/os/child_process.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstring>

#include "base/error.h"
#include "base/os/environment.h"
#include "base/os/interrupt.h"
#include "base/os/process.h"
#include "base/os/system.h"
#include "base/text.h"
#include "base/units.h"

namespace dyno {
namespace {

constexpr size_t kLineLimitBytes = 16 * kMebibyte;
constexpr size_t kKeptErrorBytes = 64 * kKibibyte;
constexpr size_t kShownErrorBytes = 2 * kKibibyte;
constexpr size_t kShownErrorLines = 8;

std::atomic<int> child_stops = 0;

struct Pipe {
  Pipe() {
    std::array<int, 2> ends{};
    if (pipe(ends.data()) != 0) throw Error("cannot make a pipe: {}", describe_errno(errno));
    for (const int end : ends) fcntl(end, F_SETFD, FD_CLOEXEC);
    reader = FileDescriptor(ends[0]);
    writer = FileDescriptor(ends[1]);
  }
  FileDescriptor reader;
  FileDescriptor writer;
};

std::vector<std::string> merged_environment(const std::map<std::string, std::string>& variables) {
  std::vector<std::string> entries;
  for (const std::string& entry : environment_entries()) {
    if (!variables.contains(entry.substr(0, entry.find('=')))) entries.push_back(entry);
  }
  for (const auto& [name, value] : variables) entries.push_back(fmt::format("{}={}", name, value));
  return entries;
}

std::vector<char*> as_pointers(std::vector<std::string>& strings) {
  std::vector<char*> pointers(strings.size() + 1);
  for (size_t index = 0; index < strings.size(); ++index) pointers[index] = strings[index].data();
  return pointers;
}

// Returns 0 or an errno value. `streams` become standard input, output and error.
int spawn(const ProcessCommand& command, pid_t group, std::array<int, 3> streams, pid_t& child) {
  std::vector<std::string> words = command.words;
  std::vector<std::string> environment = merged_environment(command.variables);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (int target = 0; target < 3; ++target) {
    posix_spawn_file_actions_adddup2(&actions, streams.at(target), target);
  }
  sigset_t restored;
  sigemptyset(&restored);
  sigaddset(&restored, SIGPIPE);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setpgroup(&attributes, group);
  posix_spawnattr_setsigdefault(&attributes, &restored);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGDEF);
  const int failure = posix_spawnp(&child, words.at(0).c_str(), &actions, &attributes,
                                   as_pointers(words).data(), as_pointers(environment).data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  return failure;
}

void append_available(FileDescriptor& source, std::string& text) {
  std::array<char, 65536> buffer{};
  const ssize_t count = read(source.number(), buffer.data(), buffer.size());
  if (count > 0) text.append(buffer.data(), static_cast<size_t>(count));
  if (count == 0 || (count < 0 && errno != EINTR)) source.close();
}

void reap(pid_t process) {
  while (waitpid(process, nullptr, 0) < 0 && errno == EINTR) {
  }
}

}  // namespace

std::string ProcessExit::describe() const {
  if (signal == 0) return fmt::format("exited with code {}", code);
  return fmt::format("was ended by signal {} ({}){}", signal, strsignal(signal),
                     signal == SIGKILL ? ", which often means that memory ran out" : "");
}

ChildProcess::ChildProcess(const ProcessCommand& command) {
  // A child that stops reading must not take this process with it.
  static_cast<void>(std::signal(SIGPIPE, SIG_IGN));
  Pipe input;
  Pipe output;
  Pipe errors;
  start_guardian();
  const int failure =
      spawn(command, guardian_,
            {input.reader.number(), output.writer.number(), errors.writer.number()}, child_);
  if (failure != 0) {
    child_ = -1;
    end_group();
    throw Unavailable("cannot run {}: {}", command.words[0], describe_errno(failure));
  }
  [[maybe_unused]] const ssize_t sent = write(lifeline_.number(), &child_, sizeof child_);
  input_ = std::move(input.writer);
  output_ = std::move(output.reader);
  errors_ = std::move(errors.reader);
  fcntl(input_.number(), F_SETFL, O_NONBLOCK);
}

// The guardian leads the child's process group and holds one end of a pipe. However this process
// dies, the pipe closes, and the guardian kills the group, a launcher's children included.
// It is also told the child's id, since launchers such as `timeout` lead a group of their own.
void ChildProcess::start_guardian() {
  Pipe lifeline;
  guardian_ = fork();
  if (guardian_ < 0) throw Error("cannot start a process: {}", describe_errno(errno));
  if (guardian_ == 0) {
    if (setpgid(0, 0) != 0) _exit(1);
    dup2(lifeline.reader.number(), STDIN_FILENO);
    close_descriptors_from(STDIN_FILENO + 1);
    // Under the host's name, the guardian would die with it on `pkill llm-dyno`.
    rename_process("dyno-guardian");
    pid_t child = 0;
    for (ssize_t count = 1; count > 0 || (count < 0 && errno == EINTR);) {
      count = read(STDIN_FILENO, &child, sizeof child);
    }
    if (child > 0) kill(-child, SIGKILL);
    kill(0, SIGKILL);
    _exit(0);
  }
  setpgid(guardian_, guardian_);
  lifeline_ = std::move(lifeline.writer);
}

ChildProcess::~ChildProcess() {
  stop();
}

ProcessExit ChildProcess::stop() {
  input_.close();
  end_group();
  if (!exit_) kill(child_, SIGKILL);  // The child may have left the process group.
  for (errno = EINTR; !exit_ && errno == EINTR;) collect_status(0);
  return exit_.value_or(ProcessExit{.signal = SIGKILL});
}

void ChildProcess::end_group() {
  if (guardian_ < 0) return;
  if (child_ > 0) kill(-child_, SIGKILL);
  kill(-guardian_, SIGKILL);
  reap(std::exchange(guardian_, -1));
}

void ChildProcess::send_line(std::string_view line) {
  unsent_.append(line).push_back('\n');
}

int ChildProcess::stops_seen() {
  return child_stops;
}

void ChildProcess::collect_status(int wait_options) {
  int status = 0;
  rusage usage{};
  if (exit_ || wait4(child_, &status, wait_options, &usage) != child_) return;
  if (WIFSTOPPED(status) || WIFCONTINUED(status)) {
    ++child_stops;
    return;
  }
  exit_ = {.code = WIFEXITED(status) ? WEXITSTATUS(status) : 0,
           .signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0,
           .peak_resident_bytes = max_resident_to_bytes(usage.ru_maxrss)};
}

void ChildProcess::exchange(const Deadline& deadline, int longest_wait_milliseconds) {
  throw_if_interrupted();
  if (deadline.has_passed()) {
    throw Timeout("{}", explain(fmt::format("did not finish within {} s and was stopped",
                                            format_number(deadline.allowed_seconds()))));
  }
  std::array<pollfd, 3> watched{{{unsent_.empty() ? -1 : input_.number(), POLLOUT, 0},
                                 {output_.number(), POLLIN, 0},
                                 {errors_.number(), POLLIN, 0}}};
  const bool had_ended = exit_.has_value();
  if (poll(watched.data(), watched.size(), had_ended ? 0 : longest_wait_milliseconds) == 0) {
    // The child's output has all been read, but a process that it started may hold the pipes open.
    if (had_ended) output_.close();
    if (had_ended) errors_.close();
  }
  collect_status(WNOHANG | WUNTRACED | WCONTINUED);
  if (watched[0].revents != 0) {
    const ssize_t count = write(input_.number(), unsent_.data(), unsent_.size());
    if (count > 0) unsent_.erase(0, static_cast<size_t>(count));
    if (count < 0 && errno == EPIPE) input_.close();
  }
  if (watched[1].revents != 0) append_available(output_, unread_);
  if (watched[2].revents != 0) append_available(errors_, error_output_);
  if (error_output_.size() > kKeptErrorBytes) {
    error_output_.erase(0, error_output_.size() - kKeptErrorBytes);
  }
}

std::optional<std::string> ChildProcess::read_line(const Deadline& deadline) {
  size_t end = unread_.find('\n');
  while (end == std::string::npos && output_.is_open()) {
    if (unread_.size() > kLineLimitBytes) {
      throw Error("{}", explain("printed a line beyond the limit of 16 MiB"));
    }
    const size_t searched = unread_.size();
    exchange(deadline, 200);  // A long poll leaves the cores to what is being measured.
    end = unread_.find('\n', searched);
  }
  if (unread_.empty()) return std::nullopt;
  std::string line = unread_.substr(0, end);
  unread_.erase(0, line.size() + 1);
  return line;
}

ChildProcess::Pieces ChildProcess::read_some(const Deadline& deadline) {
  exchange(deadline, errors_.is_open() ? 100 : 2);
  return {std::exchange(unread_, {}), std::exchange(error_output_, {})};
}

ProcessExit ChildProcess::wait(const Deadline& deadline) {
  input_.close();
  while (!exit_ || errors_.is_open()) {
    exchange(deadline, errors_.is_open() ? 200 : 2);
    unread_.clear();
  }
  return *exit_;
}

std::string ChildProcess::explain(std::string_view problem) const {
  std::string ending = last_lines(error_output_, kShownErrorLines);
  if (ending.empty()) return std::string(problem);
  if (ending.size() > kShownErrorBytes) ending.erase(0, ending.size() - kShownErrorBytes);
  return fmt::format("{}. Its standard error ends:\n{}", problem, ending);
}

std::optional<Path> find_program(const std::string& word) {
  const auto runnable = [](const Path& path) {
    std::error_code ignored;
    return std::filesystem::is_regular_file(path, ignored) && access(path.c_str(), X_OK) == 0;
  };
  if (word.find('/') != std::string::npos) {
    return runnable(word) ? std::optional<Path>(word) : std::nullopt;
  }
  const std::string search_path = environment_variable("PATH");
  for (const std::string_view folder : split(search_path, ':')) {
    if (Path path = Path(folder) / word; runnable(path)) return path;
  }
  return std::nullopt;
}

}  // namespace dyno
