#include "formats/mesh_llm.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/clock.h"
#include "base/error.h"
#include "base/json.h"
#include "base/text.h"

namespace dyno {

std::string write_mesh_llm(const std::vector<DeviceFigures>& devices) {
  Json gpus = Json::array();
  for (const DeviceFigures& device : devices) {
    Json& gpu = gpus.emplace_back(Json{{"name", device.name},
                                       {"vram_bytes", device.memory_bytes},
                                       {"p50_gbps", device.p50.value()},
                                       {"p90_gbps", device.p90.value()}});
    if (device.fp32) gpu["compute_tflops_fp32"] = *device.fp32;
    if (device.fp16) gpu["compute_tflops_fp16"] = *device.fp16;
  }
  const Json json = {
      {"gpus", gpus},
      {"is_soc", std::all_of(devices.begin(), devices.end(), std::mem_fn(&DeviceFigures::unified))},
      {"timestamp_secs", unix_seconds(devices.at(0).measured)}};
  return to_text(json, /*indented=*/true) + "\n";
}

std::vector<DeviceFigures> parse_mesh_llm(std::string_view text, const std::string& source) {
  const Json json = parse_json(decode_text_file(text));
  if (!member(json, "gpus").is_array() || json["gpus"].empty()) {
    throw Error(
        "{} is not JSON with a list of \"gpus\". Give mesh-llm's benchmark-fingerprint.json.",
        source);
  }
  constexpr double kLatestSeconds = 0x1p36;  // Any recent time in milliseconds is beyond it.
  if (number_in(json, "timestamp_secs") > kLatestSeconds) {
    throw Error("{}: timestamp_secs is thousands of years ahead. Give it in seconds.", source);
  }
  const auto bounded = [](std::optional<double> number, double limit) {
    return static_cast<int64_t>(std::clamp(number.value_or(0), 0.0, limit));
  };
  std::vector<DeviceFigures> devices;
  for (const Json& gpu : json["gpus"]) {
    devices.push_back(
        {.name = text_in(gpu, "name"),
         .memory_bytes = bounded(number_in(gpu, "vram_bytes"), 0x1p62),
         .unified = member(json, "is_soc") == true,
         .basis = Basis::kImported,
         .measured = utc_timestamp(bounded(number_in(json, "timestamp_secs"), kLatestSeconds)),
         .p50 = number_in(gpu, "p50_gbps"),
         .p90 = number_in(gpu, "p90_gbps"),
         .fp32 = number_in(gpu, "compute_tflops_fp32"),
         .fp16 = number_in(gpu, "compute_tflops_fp16")});
    if (devices.back().name.empty() || !(devices.back().p50 > 0 && devices.back().p90 > 0)) {
      throw Error("{}: GPU {} needs a name, and numbers above zero for p50_gbps and p90_gbps.",
                  source, devices.size());
    }
  }
  return devices;
}

}  // namespace dyno
