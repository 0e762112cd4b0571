#include "compute/engine/cases/device_case.h"
#include "compute/engine/cpu/cpu_device.h"
#include "support/support.h"

namespace dyno::test {
namespace {

class HalfCasesTest : public KernelTest {};

// `kernels` and the tuner refuse a kernel that fails this check, and on Arm these run in fp16.
TEST_P(HalfCasesTest, PassTheCheckThatComesBeforeTiming) {
  for (const char* name :
       {"matmul/f16-64x2048-t1", "matmul/f16-64x512-t20", "attention/prefill-f16-h4-kv2-d64-n70"}) {
    const auto device = make_cpu_device(kernels(), 2, {});
    const auto made = make_device_case({parse_kernel_case(name), device.get(), 100'000});
    made->run();
    EXPECT_NO_THROW(made->check({})) << name;
  }
}

DYNO_ON_EVERY_SET(HalfCasesTest);

}  // namespace
}  // namespace dyno::test
