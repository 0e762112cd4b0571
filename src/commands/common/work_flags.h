#pragma once

#include "commands/bench/bench.h"
#include "commands/common/command_line.h"

// The flags that say which passes of a model to run, and with which plans.
namespace dyno {

struct WorkFlags {
  std::vector<std::string> prompts;
  std::vector<std::string> generations;
  std::vector<std::string> depths;
  std::vector<std::string> threads;
  std::vector<std::string> parallels;
  std::optional<std::string> kv_type;

  void declare(Command& command);
  BenchRequest request() const;
};

struct TuningFlags {
  std::optional<std::string> mode;
  std::optional<std::string> folder;

  void declare(Command& command);
  void declare_folder(Command& command);

  // Empty when tuning is disabled.
  Path profiles() const;
  Path profile_location() const;  // In any mode.
  bool tunes_at_startup() const;
};

}  // namespace dyno
