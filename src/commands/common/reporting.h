#pragma once

#include "commands/common/command_line.h"
#include "commands/common/print_run.h"

namespace dyno {

inline constexpr const char* kUsualReportFile = "auto";

// The flags of every command that prints results.
struct FormatFlags {
  bool json = false;
  std::optional<std::string> name;
  bool anonymize = false;

  void declare(Command& command, const std::string& other_formats = "");
  bool is_given() const { return json || name; }
  Format format() const;

  // In the chosen format, and anonymized if that was asked for.
  void print(const Run& run) const;
};

void declare_anonymize(Command& command, bool& anonymize);

// The flags of every command that can write an HTML report.
struct ReportFlags {
  std::optional<std::string> file;  // kUsualReportFile for the data folder.
  bool open = false;

  void declare_html(Command& command);  // Where the report is optional.
  void declare_output(Command& command);

  // Returns the file's path. Throws if it cannot be written.
  std::string write(std::vector<Run> runs, bool anonymize) const;

  // If --html, --open or --anonymize asks for it, and says where. False if that failed, which it
  // says too.
  bool write_if_asked(const Run& run, bool anonymize) const;
};

}  // namespace dyno
