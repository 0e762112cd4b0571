#include "hardware/load.h"

#include <algorithm>

#include "base/error.h"
#include "base/os/environment.h"
#include "base/text.h"

namespace dyno {
namespace {

// The counters move in hundredths of a second, so a smaller difference proves nothing.
constexpr double kMinProvenSeconds = 0.06;
// This many CPUs of other load are always tolerated, which covers a desktop's housekeeping.
constexpr double kToleratedCpus = 0.15;
// This share of all CPUs is tolerated on top. One busy program exceeds the sum on up to 32 CPUs.
constexpr double kToleratedShare = 0.025;
// A sample is disturbed if the hypervisor steals more than this share of the CPUs' time.
constexpr double kSpoilingStolenShare = 0.1;
// A sample is disturbed if more pages than this are swapped, which is 10 MiB in 4 KiB pages.
constexpr double kSpoilingSwappedPages = 2560;
// An engine keeps a CPU busy even while a GPU computes. A listener that does not is only a proxy.
constexpr double kMinWorkingCpus = 0.25;

constexpr Key<double> kMaxLoadFact{"max_load"};

double usual_tolerated_load(double cpus) {
  return kToleratedCpus + kToleratedShare * cpus;
}

double growth_of(const ProcessIds& roots, const LoadReading& before, const LoadReading& after) {
  return after.processes.cpu_seconds_of(after.processes.with_descendants(roots)) -
         before.processes.cpu_seconds_of(before.processes.with_descendants(roots));
}

// Counts everything but this process and its descendants.
OtherLoad foreign_load(const LoadReading& before, const LoadReading& after, double seconds) {
  const auto living_descendants = [](const LoadReading& reading) {
    ProcessIds ours = reading.processes.with_descendants({reading.own_process});
    ours.erase(reading.own_process);
    return reading.processes.cpu_seconds_of(ours);
  };
  Activity change;
  change.add_difference(before.activity, after.activity);
  const double ours = change.own_seconds + living_descendants(after) - living_descendants(before);
  return {.seconds = seconds,
          .cpu_seconds = change.busy_seconds - ours,
          .stolen_seconds = change.stolen_seconds,
          .swapped_pages = change.swapped_pages};
}

// When the workers cannot be identified, the busiest service is taken for them, and the load is
// what all other visible processes used. Load that this misses shows when we are idle.
double load_beside_busiest_service(const LoadReading& before, const LoadReading& after) {
  const ProcessIds ours = after.processes.with_descendants({after.own_process});
  std::map<int, double> growths;
  for (const auto& [process, entry] : after.processes.entries()) {
    if (ours.contains(process)) continue;
    growths[process] += entry.cpu_seconds - before.processes.cpu_seconds_of({process});
  }
  // When a process ends, all the CPU time that it ever used is added to its parent's.
  for (const auto& [process, entry] : before.processes.entries()) {
    if (!after.processes.entries().contains(process) && growths.contains(entry.parent)) {
      growths[entry.parent] -= entry.cpu_seconds;
    }
  }
  const auto busiest = std::max_element(
      growths.begin(), growths.end(),
      [](const auto& left, const auto& right) { return left.second < right.second; });
  if (busiest == growths.end()) return 0;
  const ProcessIds service = after.processes.service_of(busiest->first);
  double seconds = 0;
  for (const auto& [process, growth] : growths) {
    if (!service.contains(process)) seconds += std::max(0.0, growth);
  }
  return seconds;
}

}  // namespace

OtherLoad& OtherLoad::operator+=(const OtherLoad& other) {
  for (const auto total :
       {&OtherLoad::seconds, &OtherLoad::cpu_seconds, &OtherLoad::server_cpu_seconds,
        &OtherLoad::stolen_seconds, &OtherLoad::swapped_pages}) {
    this->*total += other.*total;
  }
  return *this;
}

OtherLoad load_beside_work(const LoadReading& before, const LoadReading& after, double seconds,
                           Workers::Kind kind, const ProcessIds& listeners) {
  if (kind == Workers::Kind::kRemote) return {.seconds = seconds};
  OtherLoad load = foreign_load(before, after, seconds);
  if (kind == Workers::Kind::kOurChildren) return load;
  if (const double server = growth_of(listeners, before, after);
      server >= kMinWorkingCpus * seconds) {
    load.cpu_seconds -= server;
  } else {
    // Visible processes may also run on CPUs that are not ours.
    load.cpu_seconds = std::min(load.cpu_seconds, load_beside_busiest_service(before, after));
  }
  return load;
}

OtherLoad load_while_idle(const LoadReading& before, const LoadReading& after, double seconds,
                          const ProcessIds& listeners) {
  OtherLoad load = foreign_load(before, after, seconds);
  load.server_cpu_seconds = growth_of(listeners, before, after);
  return load;
}

double tolerated_load(int cpus) {
  const std::string given = environment_variable("LLM_DYNO_MAX_LOAD");
  if (given.empty()) return usual_tolerated_load(cpus);
  std::string_view rest = trim(given);
  const std::optional<double> number = take_number(rest);
  if (number > 0 && rest.empty()) return std::min<double>(number.value_or(0), cpus);
  throw UsageError("LLM_DYNO_MAX_LOAD is '{}'. Set it to a number of CPUs above 0, such as 0.5.",
                   given);
}

void note_tolerated_load(Properties& machine) {
  const int cpus = static_cast<int>(machine.get(fact_key::kHardwareThreads).value_or(1));
  const double tolerated = tolerated_load(cpus);
  if (tolerated != usual_tolerated_load(cpus)) machine.set(kMaxLoadFact, tolerated);
}

bool tolerated_more_load(const Properties& earlier, const Properties& current) {
  const double usual = usual_tolerated_load(
      static_cast<double>(current.get(fact_key::kHardwareThreads).value_or(1)));
  return earlier.get(kMaxLoadFact).value_or(usual) > current.get(kMaxLoadFact).value_or(usual);
}

Warning other_clients_warning() {
  return {WarningCode::kServerBusy,
          "the server was also working for other clients. Run again when it is idle."};
}

std::optional<Warning> judge_load(const OtherLoad& load, int cpus, double tolerated_cpus) {
  const auto exceeds = [&](double cpu_seconds, double allowed_cpus) {
    // The counters are coarse enough to show more than all the CPUs can do.
    return allowed_cpus < cpus &&
           cpu_seconds > std::max(kMinProvenSeconds, allowed_cpus * load.seconds);
  };
  if (exceeds(load.server_cpu_seconds, tolerated_cpus)) return other_clients_warning();
  if (exceeds(load.cpu_seconds, tolerated_cpus)) {
    return Warning{WarningCode::kOtherLoad,
                   fmt::format("other programs used {:.1f} of its {} CPUs. Find them with 'top', "
                               "stop them, and run again.",
                               std::min<double>(load.cpu_seconds / load.seconds, cpus), cpus)};
  }
  if (exceeds(load.stolen_seconds, std::max(tolerated_cpus, kSpoilingStolenShare * cpus))) {
    return Warning{WarningCode::kCpuSteal,
                   fmt::format("the hypervisor gave {:.0f}% of its CPU time to other guests. Run "
                               "again later, or use dedicated cores.",
                               100 * load.stolen_seconds / load.seconds / cpus)};
  }
  if (load.swapped_pages > kSpoilingSwappedPages) {
    return Warning{WarningCode::kSwapping,
                   fmt::format("the system swapped {:.0f} pages. Close other programs, "
                               "or use a smaller model.",
                               load.swapped_pages)};
  }
  return std::nullopt;
}

}  // namespace dyno
