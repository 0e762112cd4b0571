#include "base/reporter.h"

#include <fmt/format.h>

#include <cstdio>

#include "base/os/terminal.h"
#include "base/secrets.h"
#include "base/text.h"

namespace dyno {
namespace {

// A closed standard error is no reason to stop measuring.
void emit(std::string_view text) {
  static_cast<void>(std::fwrite(text.data(), 1, text.size(), stderr));
}

// A message's later lines are quoted output or commands, and are left as they are.
std::string as_shown(std::string_view message) {
  const std::string text = printable(without_secrets(message)) + "\n";
  const size_t end = text.find('\n');
  return wrap_at_words(text.substr(0, end), terminal_width(StandardStream::kError)) +
         text.substr(end);
}

}  // namespace

void StandardErrorReporter::print_labelled(std::string_view label, std::string_view colour,
                                           std::string_view text) {
  clear_progress();
  const std::string lines = as_shown(fmt::format("{}: {}", label, text));
  emit(takes_colour(StandardStream::kError)
           ? fmt::format("\033[{}m{}:\033[0m{}", colour, label, lines.substr(label.size() + 1))
           : lines);
}

void StandardErrorReporter::progress(std::string_view text) {
  if (!takes_escape_sequences(StandardStream::kError)) return;
  const int width = terminal_width(StandardStream::kError);
  // A line that wraps cannot be erased again.
  if (width > 1) text = text.substr(0, static_cast<size_t>(width) - 1);
  emit("\r\033[K" + printable(text.substr(0, complete_utf8_length(text))));
  progress_is_shown_ = true;
}

void StandardErrorReporter::clear_progress() {
  if (progress_is_shown_) emit("\r\033[K");
  progress_is_shown_ = false;
}

void StandardErrorReporter::note(std::string_view text) {
  clear_progress();
  emit(as_shown(text));
}

void StandardErrorReporter::warning(std::string_view text) {
  print_labelled("warning", "1;33", text);
}

void StandardErrorReporter::error(std::string_view text) {
  print_labelled("error", "1;31", text);
}

}  // namespace dyno
