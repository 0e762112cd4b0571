#include "base/os/terminal.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include "base/os/environment.h"

namespace dyno {
namespace {

int descriptor_of(StandardStream stream) {
  if (stream == StandardStream::kInput) return STDIN_FILENO;
  return stream == StandardStream::kOutput ? STDOUT_FILENO : STDERR_FILENO;
}

}  // namespace

bool is_terminal(StandardStream stream) {
  return isatty(descriptor_of(stream)) != 0;
}

bool takes_escape_sequences(StandardStream stream) {
  return is_terminal(stream) && environment_variable("TERM") != "dumb";
}

bool takes_colour(StandardStream stream) {
  return takes_escape_sequences(stream) && environment_variable("NO_COLOR").empty();
}

int terminal_width(StandardStream stream) {
  winsize size{};
  return ioctl(descriptor_of(stream), TIOCGWINSZ, &size) == 0 ? size.ws_col : 0;
}

Path standard_input_path() {
  return "/dev/stdin";
}

}  // namespace dyno
