#pragma once

#include <string_view>

namespace dyno {

// Tells the user what is happening. Results do not go through it.
class Reporter {
 public:
  Reporter() = default;
  Reporter(const Reporter&) = delete;
  Reporter& operator=(const Reporter&) = delete;
  virtual ~Reporter() = default;

  // Shows a line that the next message replaces.
  virtual void progress(std::string_view text) = 0;
  virtual void clear_progress() = 0;

  virtual void note(std::string_view text) = 0;
  virtual void warning(std::string_view text) = 0;
  virtual void error(std::string_view text) = 0;
};

// Writes to standard error, without secrets or control characters. It shows progress only on a
// terminal.
class StandardErrorReporter final : public Reporter {
 public:
  void progress(std::string_view text) override;
  void clear_progress() override;
  void note(std::string_view text) override;
  void warning(std::string_view text) override;
  void error(std::string_view text) override;

 private:
  void print_labelled(std::string_view label, std::string_view colour, std::string_view text);

  bool progress_is_shown_ = false;
};

}  // namespace dyno
