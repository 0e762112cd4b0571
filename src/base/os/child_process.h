#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/clock.h"
#include "base/os/files.h"

namespace dyno {

struct ProcessCommand {
  std::vector<std::string> words;                  // These are run directly, never by a shell.
  std::map<std::string, std::string> variables{};  // These are added to the environment.
};

struct ProcessExit {
  int code = 0;
  int signal = 0;
  int64_t peak_resident_bytes = 0;

  bool succeeded() const { return code == 0 && signal == 0; }
  std::string describe() const;
};

// A child process and all that it starts. They end with this object, and with this process even if
// it is killed. Calls that wait keep reading standard error, and throw Timeout or Interrupted.
class ChildProcess {
 public:
  // Throws Unavailable when the program cannot be started.
  explicit ChildProcess(const ProcessCommand& command);
  ChildProcess(const ChildProcess&) = delete;
  ChildProcess& operator=(const ChildProcess&) = delete;
  ~ChildProcess();

  // Queues a line, which is written while a later call waits.
  void send_line(std::string_view line);

  // Returns the next line of standard output, or nothing at its end.
  std::optional<std::string> read_line(const Deadline& deadline);

  // read_some() waits briefly, and returns whatever has come on each stream. A caller that wants
  // all of both streams uses it in place of read_line() and wait().
  struct Pieces {
    std::string output;
    std::string errors;
  };
  Pieces read_some(const Deadline& deadline);
  // Whether the child has ended and all that it wrote has been read.
  bool is_over() const { return exit_ && !output_.is_open() && !errors_.is_open(); }

  // Closes standard input, discards further output and waits for the exit.
  ProcessExit wait(const Deadline& deadline);

  // Kills the child and all that it started, unless it has ended, and waits for its exit.
  ProcessExit stop();

  // Returns the last 64 KiB of standard error.
  const std::string& error_output() const { return error_output_; }

  // Returns `problem`, followed by the last few lines of standard error.
  std::string explain(std::string_view problem) const;

  // Counts how often any child of this process has been found suspended by a signal.
  static int stops_seen();

 private:
  void start_guardian();
  void exchange(const Deadline& deadline, int longest_wait_milliseconds);
  void collect_status(int wait_options);
  void end_group();

  int guardian_ = -1;
  int child_ = -1;
  FileDescriptor lifeline_;
  FileDescriptor input_;
  FileDescriptor output_;
  FileDescriptor errors_;
  std::string unsent_;
  std::string unread_;
  std::string error_output_;
  std::optional<ProcessExit> exit_;
};

// Finds the executable that a command's first word names, on PATH if the word has no slash.
std::optional<Path> find_program(const std::string& word);

}  // namespace dyno
