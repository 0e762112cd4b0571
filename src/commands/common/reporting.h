#pragma once

#include "base/reporter.h"
#include "commands/common/command_line.h"
#include "commands/common/print_run.h"
#include "measure/invocation.h"
#include "results/run.h"

namespace dyno {

inline constexpr const char* kDefaultReportFile = "auto";

// The flags of every command that prints results.
struct FormatFlags {
  bool json = false;
  std::optional<std::string> name;
  bool anonymize = false;

  void declare(Command& command, const std::string& other_formats = "");
  bool is_given() const { return json || name; }
  Format format() const;

  // Prints the run in the chosen format, anonymized if that was asked for.
  void print(const Run& run, Reporter& reporter) const;
};

void declare_anonymize(Command& command, bool& anonymize);

// The flags of every command that can write an HTML report.
struct ReportFlags {
  std::optional<std::string> file;  // kDefaultReportFile puts it in the data folder.
  bool open = false;

  void declare_html(Command& command);  // This is for commands whose report is optional.
  void declare_output(Command& command);

  // Returns the file's path. Throws if it cannot be written.
  std::string write(std::vector<Run> runs, bool anonymize, Invocation& invocation) const;

  // Writes a report if a flag asks for one, and prints its path. On failure it prints the error and
  // returns false.
  bool write_if_asked(const Run& run, bool anonymize, Invocation& invocation) const;
};

}  // namespace dyno
