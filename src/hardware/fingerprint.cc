#include "hardware/fingerprint.h"

#include <algorithm>
#include <functional>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/json.h"
#include "results/result_json.h"

namespace dyno {
namespace {

constexpr int kFingerprintFormat = 1;

// The kernel's own share of the system's memory moves a little from one boot to the next.
bool is_same_memory(int64_t before, int64_t now) {
  return before >= now - now / 100 && before <= now + now / 100;
}

}  // namespace

bool Fingerprint::describes(const Properties& current) const {
  const auto is_same = [&](auto key) { return machine.text(key) == current.text(key); };
  return is_same(fact_key::kCpu) && is_same(fact_key::kArch) && is_same(fact_key::kCores) &&
         is_same(fact_key::kUsableThreads) && is_same(fact_key::kCacheBytes) &&
         is_same_memory(machine.get(fact_key::kMemoryBytes).value_or(0),
                        current.get(fact_key::kMemoryBytes).value_or(0));
}

bool Fingerprint::has_gpus(const std::vector<Gpu>& current) const {
  return std::equal(gpus.begin(), gpus.end(), current.begin(), current.end(),
                    [](const Gpu& before, const Gpu& now) {
                      return before.name == now.name && before.unified == now.unified &&
                             (now.unified ? is_same_memory(before.memory_bytes, now.memory_bytes)
                                          : before.memory_bytes == now.memory_bytes);
                    });
}

bool Fingerprint::has_failure() const {
  return std::any_of(results.begin(), results.end(), std::mem_fn(&Result::is_failure));
}

bool Fingerprint::is_undisturbed() const {
  return std::all_of(results.begin(), results.end(), [](const Result& result) {
    return result.samples.empty() || (result.had_load_checked() && !result.is_disturbed());
  });
}

std::optional<Fingerprint> load_fingerprint(const Path& path) {
  try {
    const Json json = parse_json(read_file(path).value_or(""));
    if (json.at("format").get<double>() > kFingerprintFormat) {
      throw Error(
          "{} was written by a newer llm-dyno, and is left as it is. Update llm-dyno to use it.",
          path.string());
    }
    Fingerprint fingerprint{json.at("measured").get<std::string>(),
                            properties_from_json(json.at("machine")),
                            json.at("results").get<std::vector<Result>>(),
                            {},
                            text_in(json, "gpu_runtime")};
    for (const Json& gpu : member(json, "gpus")) {
      fingerprint.gpus.push_back(
          {gpu.at("name"), whole_number<int64_t>(gpu.at("memory_bytes")), gpu.at("unified")});
    }
    return fingerprint;
  } catch (const Json::exception&) {
    return std::nullopt;
  }
}

void save_fingerprint(const Fingerprint& fingerprint, const Path& path) {
  Json gpus = Json::array();
  for (const Gpu& gpu : fingerprint.gpus) {
    gpus.push_back(
        {{"name", gpu.name}, {"memory_bytes", gpu.memory_bytes}, {"unified", gpu.unified}});
  }
  const Json json = {{"format", kFingerprintFormat},
                     {"measured", fingerprint.measured},
                     {"machine", properties_to_json(fingerprint.machine)},
                     {"gpus", gpus},
                     {"gpu_runtime", fingerprint.gpu_runtime},
                     {"results", fingerprint.results}};
  write_file_atomically(path, to_text(json, /*indented=*/true) + "\n");
}

}  // namespace dyno
