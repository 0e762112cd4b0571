#include "commands/sweep/plan.h"

#include <set>
#include <tuple>

#include "base/error.h"
#include "base/os/tcp_connection.h"
#include "base/reporter.h"
#include "base/secrets.h"
#include "base/text.h"
#include "commands/sweep/plan_file.h"
#include "commands/sweep/plan_overrides.h"

namespace dyno::sweep {
namespace {

void check_workers(Plan& plan) {
  std::set<std::tuple<std::string, int, int>> servers;
  for (WorkerHost& worker : plan.workers) {
    if (!servers.emplace(worker.host, worker.ssh_port, worker.rpc_port).second) {
      throw UsageError(
          "the worker {} is named twice. For two servers on one host, give each its own rpc_port.",
          worker.host);
    }
    if (!plan.link.is_direct) continue;
    if (worker.rpc_host.empty()) worker.rpc_host = worker.host.substr(worker.host.rfind('@') + 1);
    if (!is_ipv4_host_address(worker.rpc_host)) {
      throw UsageError(
          "a direct link binds to one IPv4 address of the worker {}, and '{}' is not that. Set its "
          "rpc_host, or RPC_HOST.",
          worker.host, worker.rpc_host);
    }
  }
}

// What the plan hands to a program may come back in its log.
void remember_secrets_of(const Plan& plan) {
  const auto remember = [](Words words) {
    for (std::string& word : words) word = shell_word(word);
    remember_secrets_in(join(words, " "));
  };
  for (const Environment& environment : plan.environments) {
    remember(environment.launcher);
    remember(environment.flags);
    remember_secrets_in(environment.backend.text());
    for (const auto& [name, value] : environment.variables) {
      remember({fmt::format("{}={}", name, value)});
    }
  }
  for (const WorkerHost& worker : plan.workers) {
    remember(worker.launcher.value_or(Words{}));
    remember(worker.flags);
  }
}

}  // namespace

Plan read_plan(const Path& path, Reporter& reporter) {
  Plan plan = parse_plan_file(path, reporter);
  apply_overrides(plan);
  check_workers(plan);
  remember_secrets_of(plan);
  plan.results = plan.results.lexically_normal();
  for (Environment& environment : plan.environments) {
    environment.uses_workers = environment.uses_workers && !plan.workers.empty();
  }
  return plan;
}

}  // namespace dyno::sweep
