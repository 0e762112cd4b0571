#include "commands/sweep/plan_overrides.h"

#include "base/error.h"
#include "base/os/environment.h"
#include "base/text.h"

namespace dyno::sweep {
namespace {

// Gives a value for each worker, or none if the variable is unset or has nothing to override.
Words override_by_worker(const char* variable, const char* key, Plan& plan) {
  const std::string all = environment_variable(variable);
  Words values;
  for (const std::string_view value : split(all, ',')) {
    if (!trim(value).empty()) values.emplace_back(trim(value));
  }
  if (values.empty()) return {};
  const size_t workers = plan.workers.size();
  const bool is_host = std::string_view(key) == "host";
  if (workers == 0 || (std::string_view(key) == "rpc_host" && !plan.link.is_direct)) {
    plan.overrides.push_back({variable, key, all,
                              workers == 0
                                  ? "the plan declares no [[worker]]"
                                  : "the plan's link is a tunnel, which needs no address"});
    return {};
  }
  if (values.size() == 1 && !is_host) values.resize(workers, std::string(values[0]));
  if (values.size() != workers) {
    throw UsageError(
        "{} must match the plan's workers, but it lists {} and the plan declares {}. Give {}, "
        "change the plan, or unset it.",
        variable, values.size(), workers,
        is_host ? "a host for each [[worker]]" : "one value or one for each");
  }
  plan.overrides.push_back({variable, key, all});
  return values;
}

void override_ports(const char* variable, const char* key, int WorkerHost::*port, Plan& plan) {
  const Words values = override_by_worker(variable, key, plan);
  for (size_t index = 0; index < values.size(); ++index) {
    const int64_t number = parse_integer(values[index]).value_or(0);
    if (number < 1 || number > kLargestPort) {
      throw UsageError("{} is '{}'. Give a port from 1 to 65535, or unset it.", variable,
                       values[index]);
    }
    plan.workers[index].*port = static_cast<int>(number);
  }
}

}  // namespace

std::string Override::describe() const {
  if (!is_applied()) return fmt::format("{} is ignored: {}.", variable, why_ignored);
  return fmt::format("{}={} overrides the plan's '{}'.", variable, value, key);
}

void apply_overrides(Plan& plan) {
  if (const std::string results = environment_variable("RESULTDIR"); !results.empty()) {
    plan.results = std::filesystem::absolute(expand_home(results));
    plan.overrides.push_back({"RESULTDIR", "results", results});
  }
  const Words hosts = override_by_worker("REMOTE_HOST", "host", plan);
  for (size_t index = 0; index < hosts.size(); ++index) {
    // The plan's rpc_host is an address of the plan's host, so it is dropped with that host.
    if (std::exchange(plan.workers[index].host, hosts[index]) != hosts[index]) {
      plan.workers[index].rpc_host.clear();
    }
  }
  const Words addresses = override_by_worker("RPC_HOST", "rpc_host", plan);
  for (size_t index = 0; index < addresses.size(); ++index) {
    plan.workers[index].rpc_host = addresses[index];
  }
  override_ports("REMOTE_PORT", "ssh_port", &WorkerHost::ssh_port, plan);
  override_ports("RPC_PORT", "rpc_port", &WorkerHost::rpc_port, plan);
}

}  // namespace dyno::sweep
