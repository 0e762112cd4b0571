#include "analysis/prediction/assumptions.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "base/text.h"

namespace dyno {

void Assumptions::add(const Hardware& hardware, const PredictionRequest& request,
                      const std::vector<RankedModel>& models) {
  std::set<OpenEnum<Basis>> bases;
  std::set<std::string> layouts;
  bool uses_host = hardware.accelerators.empty();
  for (const RankedModel& model : models) {
    for (const Forecast& forecast : model.forecasts) {
      if (forecast.layout) layouts.insert(forecast.layout->name);
      uses_host |= !forecast.offload || !forecast.is_whole;
      for (const SpeedForecast& speed : forecast.speeds) bases.insert(speed.basis);
    }
  }
  if (uses_host) devices_.push_back(hardware.host.describe());
  for (const HardwareDevice& device : hardware.accelerators) devices_.push_back(device.describe());
  for (const std::string& name : hardware.unrated_gpus) {
    devices_.push_back(name +
                       " is left out: its bandwidth is not known (see --device, --bandwidth)");
  }
  if (request.slots > 1) {
    conditions_.push_back(fmt::format(
        "{} slots, each with this context; speeds are for one request", *request.slots));
  }
  conditions_.push_back(fmt::format("{}flash attention, the KV cache in {}, and an idle machine",
                                    request.slots > 1 ? "" : "one sequence, ",
                                    to_lower(type_name(request.kv_type))));
  if (!layouts.empty()) {
    conditions_.push_back(
        fmt::format("the layout of weights on our kernels is {}", fmt::join(layouts, " or ")));
  }
  const auto has_margin = [](const HardwareDevice& device) {
    return device.margin_bytes() > 0 && device.memory_bytes > 0;
  };
  if (std::any_of(hardware.accelerators.begin(), hardware.accelerators.end(), has_margin)) {
    conditions_.emplace_back("1 GiB of each card stays free, as llama.cpp leaves it");
  }
  if (hardware.accelerators.size() > 1) {
    conditions_.emplace_back(
        "layers run in turn, so further devices add memory and no decode speed");
  }
  if (bases.contains(Basis::kEstimated)) {
    conditions_.emplace_back(
        hardware.is_this_machine
            ? "'estimated' comes from other machines; any 'bench' run calibrates it"
            : "'estimated' comes from llama.cpp's published speeds on such devices");
  }
  if (bases.contains(Basis::kCalibrated)) {
    conditions_.emplace_back(
        "'calibrated' is fitted to that backend's stored runs on this machine");
  }
  if (!models.empty() && !models.front().repository.empty()) {
    conditions_.emplace_back(
        "sizes are those of typical quants; 'predict OWNER/REPO' reads the real ones");
  }
}

std::vector<std::string> Assumptions::lines() const {
  std::vector<std::string> all;
  for (const std::vector<std::string>* part : {&devices_, &conditions_}) {
    for (const std::string& line : *part) {
      if (std::find(all.begin(), all.end(), line) == all.end()) all.push_back(line);
    }
  }
  return all;
}

}  // namespace dyno
