#include "runtimes/service/kernel_service.h"

#include "base/clock.h"
#include "base/error.h"
#include "compute/engine/cpu/cpu_device.h"
#include "runtimes/service/model_case.h"

namespace dyno {

protocol::Measured KernelService::prepare(const protocol::Prepare& request, Provider& provider) {
  case_.reset();
  device_.reset();
  if (request.threads < 1) throw Error("threads must be at least 1");
  KernelCase shape;
  try {
    shape = parse_kernel_case(request.name);
  } catch (const UsageError&) {
    throw Unavailable("this runtime does not know the case {}", request.name);
  }
  if (!shape.runs_model()) device_ = provider.make_device(request.threads);
  const auto make_reference = [&] {
    return make_cpu_device(kReferenceKernels,
                           std::min(request.threads, static_cast<int>(sites_.size())), sites_);
  };
  const CaseAllowances allowances = provider.allowances();
  shortest_batch_seconds_ = allowances.shortest_batch_seconds;
  protocol::Load load{request.model, request.threads, "f16", shape.tokens};
  if (shape.layout == WeightLayout::kInPlace) load.weight_limit_bytes = 0;
  protocol::Loaded unused;
  std::unique_ptr<DeviceCase> prepared =
      shape.runs_model()
          ? make_model_case(shape, request.model, provider.load(load, unused), make_reference)
          : make_device_case({shape, device_.get(), request.rotation_bytes, allowances});
  const auto call = [&] { call_seconds_ = prepared->time_calls(device_.get(), 1); };
  call();
  if (request.check) prepared->check(allowances);
  for (int64_t left = allowances.needs_rehearsal ? prepared->distinct_calls() : 0; left > 0;
       --left) {
    call();
  }
  // The case is kept only after its check, so that a wrong kernel cannot be timed.
  case_ = std::move(prepared);
  return {call_seconds_};
}

// Taking the median ignores the calls that an interrupt or another process slowed down.
protocol::Measured KernelService::sample(const protocol::Sample& request) {
  if (!case_) throw Error("no case is prepared");
  const Stopwatch total;
  while (total.seconds() < request.warm_up_seconds) {
    call_seconds_ = case_->time_calls(device_.get(), 1);
  }
  const auto batch =
      static_cast<int64_t>(shortest_batch_seconds_ / std::max(call_seconds_, 1e-8)) + 1;
  std::vector<double> times;
  do {
    times.push_back(case_->time_calls(device_.get(), batch));
  } while (total.seconds() < request.seconds);
  call_seconds_ = median(times);
  return {call_seconds_};
}

}  // namespace dyno
