#include "commands/sweep/cell_log.h"

#include <fmt/format.h>

#include "base/secrets.h"
#include "base/units.h"

namespace dyno::sweep {
namespace {

constexpr size_t kLongestHeldLineBytes = 64 * kKibibyte;

}  // namespace

void CellLog::write(std::string_view text) {
  bytes_ += std::ssize(text);
  held_ += text;
  // A secret is recognised only when it is whole, so a line is held until it ends.
  flush(held_.size() > kLongestHeldLineBytes ? held_.size() : held_.rfind('\n') + 1);
}

void CellLog::mark_failed(std::string_view how) {
  write(fmt::format("\n✖ failed ({})\n", how));
}

void CellLog::flush(size_t length) {
  file_.write(without_secrets(std::string_view(held_).substr(0, length)));
  held_.erase(0, length);
}

}  // namespace dyno::sweep
