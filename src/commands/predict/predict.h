#pragma once

#include "analysis/prediction/prediction.h"
#include "hardware/survey.h"

// Gathers what a prediction needs: headers, the machine's figures, and stored runs.
namespace dyno {

Hardware hardware_of_probe(const std::vector<Result>& probed);

// From its fingerprint, which is measured first if there is none.
Hardware hardware_of_this_machine(const Machine& machine);

// From a file of `probe --json`, the cached fingerprint's, or mesh-llm's.
Hardware hardware_from_file(const Path& path);

// What each engine has done on this machine, or had done `before` a run. A database that cannot be
// read is a warning.
std::vector<EngineRecord> stored_engine_records(const Machine& machine,
                                                const Run* before = nullptr);

// The one of that very name, or the latest of that kind, or else one that has never run.
EngineRecord find_engine(const std::string& name, const std::vector<EngineRecord>& stored);

// The engines that --backend names. With none: the one that suits the hardware, then all that have
// run.
std::vector<EngineRecord> choose_engines(const std::vector<std::string>& named,
                                         const std::vector<EngineRecord>& stored,
                                         const Hardware& hardware);

// For a model that it cannot run, a backend that the user named gets an `unavailable` row. One that
// we chose is left out, and llama-bench takes its place if it was the first.
enum class BackendChoice { kAutomatic, kNamed };

// Ranked. An argument may stand for several models, and one that cannot be read gets an error row,
// unless it is the only one.
std::vector<Result> predict_models(const std::vector<std::string>& arguments,
                                   const Hardware& hardware,
                                   const std::vector<EngineRecord>& engines,
                                   const PredictionRequest& request,
                                   BackendChoice choice = BackendChoice::kAutomatic);

}  // namespace dyno
