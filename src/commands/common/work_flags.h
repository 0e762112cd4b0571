#pragma once

#include "commands/bench/bench.h"
#include "commands/common/command_line.h"

// These flags say which tests to run on a model, and with which kernel plans.
namespace dyno {

struct WorkFlags {
  std::vector<std::string> prompts;
  std::vector<std::string> generations;
  std::vector<std::string> depths;
  std::vector<std::string> threads;
  std::vector<std::string> parallels;
  std::optional<std::string> kv_type;
  std::vector<std::string> layouts;

  void declare(Command& command);
  // Declares only the flags that every backend takes.
  void declare_tests(Command& command);
  // Lists each layout that was given once. A request has the first of them.
  std::vector<LayoutMode> layout_modes() const;
  BenchRequest request() const;
};

struct TuningFlags {
  std::optional<std::string> mode;
  std::optional<std::string> folder;

  void declare(Command& command);
  void declare_folder(Command& command);

  // Gives the folder of tuning profiles, or an empty path when tuning is disabled.
  Path profiles() const;
  // Gives that folder even when tuning is disabled.
  Path profile_location() const;
  bool tunes_at_startup() const;
};

}  // namespace dyno
