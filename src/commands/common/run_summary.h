#pragma once

#include <string>
#include <vector>

#include "results/run.h"

// These say what a run was of, as a reader who did not make it needs to know.
namespace dyno {

// Names the run's models, or counts them if there are many. It is empty if there are none.
std::string models_line(const Run& run);

// It is empty for an import, whose results are from other machines. It says which backends ran
// elsewhere.
std::string hardware_line(const Run& run);

// Says what each backend is, how it was built and where it ran.
std::vector<std::string> build_notes(const Run& run);

// Names the fastest backend in each of the first few speed tests.
std::vector<std::string> winner_notes(const Run& run);

}  // namespace dyno
