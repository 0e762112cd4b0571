#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/reporter.h"

namespace dyno {

// Keeps the messages for a test to look at, and drops the progress.
class RecordingReporter final : public Reporter {
 public:
  void progress(std::string_view /*text*/) override {}
  void clear_progress() override {}
  void note(std::string_view text) override { notes.emplace_back(text); }
  void warning(std::string_view text) override { warnings.emplace_back(text); }
  void error(std::string_view text) override { errors.emplace_back(text); }

  std::vector<std::string> notes;
  std::vector<std::string> warnings;
  std::vector<std::string> errors;
};

}  // namespace dyno
