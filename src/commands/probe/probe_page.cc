#include <fmt/format.h>

#include "base/units.h"
#include "commands/probe/probe_pages.h"
#include "results/device_figures.h"
#include "results/run.h"

namespace dyno {
namespace {

std::string shown(const std::optional<double>& value) {
  return value ? format_number(*value) : "-";
}

std::vector<std::string> notes_on_gpus(const Run& run) {
  std::vector<std::string> notes;
  for (const Result& result : run.results) {
    if (const auto share = result.metrics.get(metric_key::kShareOfRated)) {
      notes.push_back(fmt::format("{} reads at {:.0f}% of its rated {} GB/s.", result.label,
                                  100 * *share, shown(result.ceiling)));
    } else if (result.test == FixedTest::kInt8 && probe_label::is_gpu(result.label)) {
      notes.push_back(fmt::format("{}'s {} reach {} TOPS in int8.", result.label,
                                  result.backend == "cuda" ? "tensor cores" : "dot products",
                                  shown(result.value)));
    } else if (result.test == FixedTest::kFp16Tensor) {
      notes.push_back(fmt::format("{}'s tensor cores reach {} TFLOPS in fp16.", result.label,
                                  shown(result.value)));
    }
  }
  return notes;
}

}  // namespace

Page devices_page(const Run& run) {
  Page page;
  page.table.columns = {{"device"},
                        {"memory", "", true},
                        {"unified"},
                        {"p50", "GB/s", true},
                        {"p90", "GB/s", true},
                        {"noise", "", true},
                        {"fp32", "TFLOPS", true},
                        {"fp16", "TFLOPS", true},
                        {"basis"}};
  std::vector<std::string> previous;
  int repeats = 0;
  for (const DeviceFigures& device : summarize_devices(run.results)) {
    const char* mark = device.is_disturbed ? "*" : "";
    const std::optional<double> noise = device.noise_percent();
    const std::vector<std::string> row{
        device.name,
        device.memory_bytes > 0 ? format_bytes(device.memory_bytes) : "-",
        device.unified ? "yes" : "no",
        shown(device.p50) + mark,
        shown(device.p90) + mark,
        noise ? fmt::format("{:.1f}%", *noise) : "-",
        shown(device.fp32) + mark,
        shown(device.fp16),
        device.basis.empty() ? "-" : device.basis.name()};
    repeats = row == previous ? repeats + 1 : 1;
    if (repeats == 1) page.table.rows.push_back(row);
    if (repeats > 1) page.table.rows.back()[0] = fmt::format("{}× {}", repeats, device.name);
    previous = row;
  }
  page.notes = notes_on_gpus(run);
  const std::string gpus = run.machine.text(fact_key::kGpus);
  page.heading = fmt::format("Probed {}{}", run.started, gpus.empty() ? "" : ", with " + gpus);
  return page;
}

Page cpu_probe_page(const Run& run) {
  Page page{.heading = run.machine.text(fact_key::kCpu)};
  page.table.columns = {{"test"}, {"threads", "", true},      {"median", "", true},
                        {"unit"}, {"95% interval", "", true}, {"fast end (p90)", "", true}};
  for (const Result& result : run.results) {
    if (!probe_label::is_cpu(result.label)) continue;
    page.table.rows.push_back(
        {result.test.name(), result.settings.text(setting_key::kThreads), value_cell(&result),
         result.unit.name(), interval_cell(&result),
         result.samples.empty()
             ? "-"
             : marked_number(quantile(result.samples, is_time(result.unit) ? 0.1 : 0.9), result)});
  }
  return page.table.rows.empty() ? Page{} : page;
}

}  // namespace dyno
