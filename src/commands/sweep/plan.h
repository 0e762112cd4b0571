#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "backends/spec.h"
#include "base/os/files.h"
#include "base/reporter.h"

// What a plan file says. docs/sweeps.md describes each key.
namespace dyno::sweep {

using Words = std::vector<std::string>;
using Variables = std::map<std::string, std::string>;

// Maps each key of plan_settings() to the values that are swept. A switch is "0" or "1".
using Settings = std::map<std::string, Words>;

struct Context {
  std::string name;
  Settings settings{};
};

struct Environment {
  std::string name;
  BackendSpec backend = BackendSpec::installed_llama_bench();
  Words launcher{};
  std::string llama_bench{};
  std::string rpc_server{};  // If this is empty, the server is searched for.
  Variables variables{};
  Words flags{};
  bool uses_workers = false;
  Settings settings{};
  std::map<std::string, Settings> by_context{};

  // A llama-bench cell is one process that repeats its own tests. Any other runs bench's rounds.
  bool is_llama_bench() const { return backend == BackendSpec::installed_llama_bench(); }
};

inline constexpr int kLargestPort = 65535;

struct WorkerHost {
  std::string host;
  int ssh_port = 0;  // 0 leaves the port to the user's SSH configuration.
  Words ssh_flags{};
  std::string rpc_host{};  // Only a direct link uses this address.
  int rpc_port = 50052;
  std::optional<Words> launcher{};  // This replaces each environment's launcher.
  std::string rpc_server{};         // This replaces each environment's server.
  Words flags{};
};

struct Link {
  bool is_direct = false;
  int silence_seconds = 30;  // A worker ends itself after this long without a heartbeat.
  int reconnect_seconds = 120;

  const char* name() const { return is_direct ? "direct" : "tunnel"; }
};

// An environment variable of this process that overrides a key of the plan.
struct Override {
  std::string variable;
  std::string key;
  std::string value;
  std::string why_ignored{};

  bool is_applied() const { return why_ignored.empty(); }
  std::string describe() const;
};

struct Plan {
  Path folder;  // This is the folder of the plan file, where relative paths start.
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
Plan read_plan(const Path& path, Reporter& reporter);

}  // namespace dyno::sweep
