#pragma once

#include <functional>

#include "hardware/activity.h"
#include "hardware/processes.h"
#include "results/result.h"

// These functions decide from two readings of the system's counters whether other work disturbed a
// sample. They never read a clock, so they can be tested on invented readings.
namespace dyno {

// Which processes do the work that is being timed. Their CPU time is not load.
struct Workers {
  enum class Kind {
    kOurChildren,
    kLocalServer,
    kContainer,  // A launcher hands the work to processes that are not our descendants.
    kRemote,     // This machine's load does not slow work on another machine.
  };

  Kind kind = Kind::kOurChildren;
  int port = 0;  // This is set for a local server.
  // This returns whether the server has worked for another client since the previous call.
  std::function<bool()> has_other_clients{};
};

struct LoadReading {
  Activity activity;
  ProcessTable processes;
  int own_process = 0;
};

// What else happened on the machine during a stretch of measured work.
struct OtherLoad {
  double seconds = 0;
  double cpu_seconds = 0;
  double server_cpu_seconds = 0;  // The measured server used this part of cpu_seconds.
  double stolen_seconds = 0;
  double swapped_pages = 0;

  OtherLoad& operator+=(const OtherLoad& other);
};

// Returns the other load during a sample. `listeners` are the processes on a local server's port.
OtherLoad load_beside_work(const LoadReading& before, const LoadReading& after, double seconds,
                           Workers::Kind kind, const ProcessIds& listeners);

// Returns the load between samples, when anything that the server does is for other clients.
OtherLoad load_while_idle(const LoadReading& before, const LoadReading& after, double seconds,
                          const ProcessIds& listeners);

// Returns how many CPUs' worth of other work is harmless: LLM_DYNO_MAX_LOAD, or a default that
// grows with the machine. It is never more than `cpus`.
double tolerated_load(int cpus);

// Notes LLM_DYNO_MAX_LOAD, if it is set, among the properties of the machine that a fingerprint or
// a run is stored with.
void note_tolerated_load(Properties& machine);

// Whether `earlier` was measured with a higher load tolerance than `current` allows.
bool tolerated_more_load(const Properties& earlier, const Properties& current);

// Says what disturbed the measurement, if anything did.
std::optional<Warning> judge_load(const OtherLoad& load, int cpus, double tolerated_cpus);

Warning other_clients_warning();

}  // namespace dyno
