#pragma once

#include <functional>
#include <memory>

#include "base/error.h"
#include "compute/engine/cases/device_case.h"
#include "compute/engine/tuning/target.h"
#include "protocol/messages.h"
#include "runtimes/service/session.h"

namespace dyno {

// A Provider holds what differs from one runtime to another. serve_requests() does all the rest.
class Provider {
 public:
  virtual ~Provider() = default;

  // Fills in the runtime's device, instruction set and GPUs.
  virtual protocol::Described describe() = 0;
  // Loads the model, and records in `times` how long loading and uploading took.
  virtual std::unique_ptr<Session> load(const protocol::Load& request, protocol::Loaded& times) = 0;
  virtual std::vector<Result> probe(int64_t max_buffer_bytes) = 0;
  virtual protocol::MemoryRead read_memory(const protocol::ReadMemory& /*request*/) {
    throw Unavailable("this runtime does not sample memory bandwidth");
  }

  virtual std::unique_ptr<Device> make_device(int threads) = 0;
  virtual TuningTarget tuning_target(int /*threads*/) {
    throw Unavailable("this runtime has no plans to tune");
  }
  virtual CaseAllowances allowances() const { return {}; }
  // This is called after each kernel sample. It returns once this runtime's threads are idle, so
  // that they do not slow the runtime that is measured next.
  virtual void rest() {}
};

// Answers the host's requests, a JSON line each, until standard input ends, and returns the exit
// code. The provider is made at the first request, so that a failure to make it is reported too.
int serve_requests(const std::function<std::unique_ptr<Provider>()>& make_provider);

}  // namespace dyno
