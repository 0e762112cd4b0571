#include "hardware/fingerprint.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/text.h"
#include "measure/result_json.h"

namespace dyno {
namespace {

constexpr int kFingerprintFormat = 1;

}  // namespace

bool Fingerprint::describes(const Properties& current) const {
  for (const char* key : {"cpu", "arch", "cores", "usable_threads", "cache_bytes"}) {
    if (property_text(machine, key) != property_text(current, key)) return false;
  }
  // The kernel's own share of memory moves a little from one boot to the next.
  const int64_t before = parse_integer(property_text(machine, "memory_bytes")).value_or(0);
  const int64_t now = parse_integer(property_text(current, "memory_bytes")).value_or(0);
  return before >= now - now / 100 && before <= now + now / 100;
}

std::optional<Fingerprint> load_fingerprint(const Path& path) {
  try {
    const Json json = parse_json(read_file(path).value_or(""));
    if (json.at("format").get<int>() > kFingerprintFormat) {
      throw Error(
          "{} was written by a newer llm-dyno, and is left as it is. Update llm-dyno to use it.",
          path.string());
    }
    return Fingerprint{json.at("measured").get<std::string>(),
                       properties_from_json(json.at("machine")),
                       json.at("results").get<std::vector<Result>>()};
  } catch (const Json::exception&) {
    return std::nullopt;
  }
}

void save_fingerprint(const Fingerprint& fingerprint, const Path& path) {
  const Json json = {{"format", kFingerprintFormat},
                     {"measured", fingerprint.measured},
                     {"machine", properties_to_json(fingerprint.machine)},
                     {"results", fingerprint.results}};
  write_file_atomically(path, to_text(json, /*indented=*/true) + "\n");
}

}  // namespace dyno
