#include "measure/invocation.h"

#include <fmt/format.h>

#include "backends/runtime/runtime_catalog.h"

namespace dyno {

ResultStore& Invocation::store() {
  if (store_) return *store_;
  return store_.emplace(ResultStore::default_path(), reporter_);
}

void Invocation::warn_of_unreadable_runtimes() {
  if (std::exchange(has_checked_runtimes_, true)) return;
  for (const auto& [manifest, problem] : list_runtimes()) {
    if (!manifest.backend.empty()) continue;
    reporter_.warning(fmt::format(
        "{}. That runtime is passed over; install it again, or delete its folder.", problem));
  }
}

}  // namespace dyno
