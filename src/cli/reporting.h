#pragma once

#include "cli/command_line.h"
#include "measure/result.h"

namespace dyno {

inline constexpr const char* kUsualReportFile = "auto";

// The flags of every command that can write an HTML report.
struct ReportFlags {
  std::optional<std::string> file;  // kUsualReportFile for the data folder.
  bool anonymize = false;
  bool open = false;

  void declare_html(Command& command);  // Where the report is optional.
  void declare_output(Command& command);

  bool is_asked_for() const { return file || anonymize || open; }

  // Returns the file's path. Throws if it cannot be written.
  std::string write(std::vector<Run> runs) const;

  // If it was asked for, and says where. False if that failed, which it says too.
  bool write_if_asked(const Run& run) const;
};

}  // namespace dyno
