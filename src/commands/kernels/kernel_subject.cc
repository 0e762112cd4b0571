#include "commands/kernels/kernel_subject.h"

#include <cmath>
#include <utility>

namespace dyno {

void KernelSubject::start(const Deadline& deadline) {
  if (!runtime_) runtime_ = find_runtime(spec());
  auto process = std::make_unique<RuntimeProcess>(*runtime_, deadline);
  RuntimeIdentity identity = identify(*process, *runtime_, deadline);
  if (identity_) require_same_build(identity_->sha256_by_file, identity.sha256_by_file);
  identity_ = std::move(identity);
  process_ = std::move(process);
  rows_of_process_.clear();
}

double KernelSubject::ask(size_t index, const protocol::Message& request, double allowed_seconds) {
  Row& row = rows_[index];
  if (!row.is_running()) return 0;
  const Deadline deadline(allowed_seconds);
  if (!process_) starting_.attempt([&] { start(deadline); });
  if (!process_) {
    static_cast<StepStatus&>(row) = starting_;
    return 0;
  }
  double seconds = 0;
  row.attempt([&] {
    seconds = process_->ask<protocol::Measured>(request, deadline).seconds;
    if (!(seconds > 0 && std::isfinite(seconds))) throw Error("reported a time of {} s", seconds);
  });
  if (row.is_running()) return seconds;
  process_.reset();
  return 0;
}

double KernelSubject::prepare(size_t index, protocol::Prepare request, double allowed_seconds) {
  // The answer is checked once, because later rounds run the same binary on the same data.
  request.check = !std::exchange(rows_[index].checked, true);
  const double seconds = ask(index, request, allowed_seconds);
  rows_of_process_.push_back(index);
  return seconds;
}

void KernelSubject::finish(double allowed_seconds) {
  const std::unique_ptr<RuntimeProcess> process = std::move(process_);
  if (!process) return;
  try {
    process->finish(Deadline(allowed_seconds));
  } catch (const Error& failure) {
    // Any of the process's cases may have caused this, so none of their times can be trusted.
    for (const size_t index : rows_of_process_) {
      rows_[index].attempt([&] { throw Error("{}", failure.what()); });
    }
  }
}

}  // namespace dyno
