#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/os/files.h"

// What a plan file says. docs/sweeps.md describes each key.
namespace dyno::sweep {

using Words = std::vector<std::string>;
using Variables = std::map<std::string, std::string>;

// By the keys of settings.h. A switch is "0" or "1".
using Settings = std::map<std::string, Words>;

struct Context {
  std::string name;
  Settings settings{};
};

struct Environment {
  std::string name;
  std::string backend = "llama-bench";
  Words launcher{};
  std::string llama_bench = "llama-bench";
  std::string rpc_server{};  // Empty to look for it.
  Variables variables{};
  Words flags{};
  bool uses_workers = false;
  Settings settings{};
  std::map<std::string, Settings> by_context{};

  bool is_llama_bench() const { return backend == "llama-bench"; }
};

inline constexpr int kLargestPort = 65535;

struct WorkerHost {
  std::string host;
  int ssh_port = 0;  // 0 leaves it to the user's SSH configuration.
  Words ssh_flags{};
  std::string rpc_host{};  // Only for a direct link.
  int rpc_port = 50052;
  std::optional<Words> launcher{};  // These two, in place of each environment's.
  std::string rpc_server{};
  Words flags{};
};

struct Link {
  bool is_direct = false;
  int silence_seconds = 30;  // After which a worker ends itself.
  int reconnect_seconds = 120;

  const char* name() const { return is_direct ? "direct" : "tunnel"; }
};

// A variable of the sweep's own environment that names a key of the plan.
struct Override {
  std::string variable;
  std::string key;
  std::string value;
  std::string why_ignored{};

  bool is_applied() const { return why_ignored.empty(); }
  std::string describe() const;
};

struct Plan {
  Path folder;  // That holds the plan file.
  Path results;
  Words models;
  Settings settings;
  std::vector<Context> contexts;
  std::vector<Environment> environments;
  std::vector<WorkerHost> workers;
  Link link;
  std::vector<Override> overrides;
};

// Reads a plan, and applies its overrides. Throws UsageError.
Plan read_plan(const Path& path);

}  // namespace dyno::sweep
