#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"
#include "hardware/gpu.h"

namespace dyno {
namespace {

constexpr int64_t kMaxIdenticalGpus = 1024;

}  // namespace

std::string join_gpu_names(const std::vector<Gpu>& gpus) {
  std::vector<std::string> parts;
  for (auto first = gpus.begin(); first != gpus.end();) {
    const auto end =
        std::find_if(first, gpus.end(), [&](const Gpu& gpu) { return gpu.name != first->name; });
    parts.push_back(end - first > 1 ? fmt::format("{}× {}", end - first, first->name)
                                    : first->name);
    first = end;
  }
  return join(parts, ", ");
}

std::vector<std::string> expand_gpu_name(std::string_view name) {
  name = trim(name);
  const size_t digits = std::min(name.find_first_not_of("0123456789"), name.size());
  const int64_t count = parse_integer(name.substr(0, digits)).value_or(0);
  const std::string_view rest = trim(name.substr(digits));
  for (const std::string_view sign : {"×", "x ", "X "}) {
    if (count < 1 || count > kMaxIdenticalGpus || !rest.starts_with(sign)) continue;
    std::vector<std::string> names(static_cast<size_t>(count),
                                   std::string(trim(rest.substr(sign.size()))));
    return names;
  }
  return {std::string(name)};
}

}  // namespace dyno
