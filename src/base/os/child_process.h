#pragma once

#include <sys/types.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/clock.h"
#include "base/os/files.h"

namespace dyno {

struct ProcessCommand {
  std::vector<std::string> words;                  // Run directly, never by a shell.
  std::map<std::string, std::string> variables{};  // Set on top of this process's environment.
};

struct ProcessExit {
  int code = 0;
  int signal = 0;
  int64_t peak_resident_bytes = 0;

  bool succeeded() const { return code == 0 && signal == 0; }
  std::string describe() const;
};

// A child and all that it starts. They end with this object, and with this process even if it is
// killed. Waiting calls throw Timeout or Interrupted, and drain standard error all the while.
class ChildProcess {
 public:
  // Throws Unavailable when the program cannot be started.
  explicit ChildProcess(const ProcessCommand& command);
  ChildProcess(const ChildProcess&) = delete;
  ChildProcess& operator=(const ChildProcess&) = delete;
  ~ChildProcess();

  // Queues a line, which is written while a later call waits.
  void send_line(std::string_view line);

  // The next line of standard output; nothing at its end.
  std::optional<std::string> read_line(const Deadline& deadline);

  // Whatever has come on each stream, after waiting for a moment at most. In place of the calls
  // above and below for a caller that wants all of both.
  struct Pieces {
    std::string output;
    std::string errors;
  };
  Pieces read_some(const Deadline& deadline);
  // It has ended, and all that it wrote has been read.
  bool is_over() const { return exit_ && !output_.is_open() && !errors_.is_open(); }

  // Closes standard input, discards further output and waits for the exit.
  ProcessExit wait(const Deadline& deadline);

  // The last 64 KiB of standard error.
  const std::string& error_output() const { return error_output_; }

  // `problem`, followed by the last few lines of standard error.
  std::string explain(std::string_view problem) const;

  // How often a child of this process has been found suspended by a signal.
  static int stops_seen();

 private:
  void start_guardian();
  void exchange(const Deadline& deadline, int longest_wait_milliseconds);
  void reap_if_ended();
  void end_group();

  pid_t guardian_ = -1;
  pid_t child_ = -1;
  FileDescriptor lifeline_;
  FileDescriptor input_;
  FileDescriptor output_;
  FileDescriptor errors_;
  std::string unsent_;
  std::string unread_;
  std::string error_output_;
  std::optional<ProcessExit> exit_;
};

// The executable that a command's first word names, searched on PATH when it has no slash.
std::optional<Path> find_program(const std::string& word);

}  // namespace dyno
