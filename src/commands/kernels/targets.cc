#include "commands/kernels/targets.h"

#include "results/target_outcome.h"

namespace dyno {

std::vector<Target> default_targets() {
  return parse_targets(R"(
origin = "an Apple M4 Pro"

[[target]]
name = "Flash attention"
case = "attention/prefill-f16-h1-kv1-d128-n256"
under = "2 ms"

[[target]]
name = "RMSNorm"
case = "norm/rms-4096-t1"
under = "10 us"

[[target]]
name = "Product, one token"
case = "matmul/f32-4096x4096-t1"
under = "5 ms"

[[target]]
name = "Product, full square"
case = "matmul/f32-4096x4096-t4096"
under = "5 ms"

[[target]]
name = "LoRA forward"
case = "lora/r2-q4_k-4096x4096-t1"
under = "1 ms"

[[target]]
name = "End to end"
case = "e2e/tg8-SmolLM2-135M:Q4_K_M"
over = "100 tok/s"
)",
                       "the default targets");
}

TargetOutcome judge_target(const Target& target, const Result* result) {
  TargetOutcome outcome{.name = target.name,
                        .test = target.shape.name(),
                        .shape = target.shape.description(),
                        .origin = target.origin,
                        .unit = target.is_speed ? Unit::kTokensPerSecond : Unit::kMicroseconds,
                        .limit = target.limit};
  if (result == nullptr) return outcome;
  outcome.result = result->id;
  if (!result->value) return outcome;
  const auto in_unit = [&](double microseconds) {
    return target.is_speed ? 1e6 * target.shape.tokens / microseconds : microseconds;
  };
  const auto meets = [&](double microseconds) {
    return target.is_speed ? in_unit(microseconds) >= target.limit : microseconds < target.limit;
  };
  // Other load can only slow a kernel, so a disturbed miss proves nothing but a pass still counts.
  if (result->is_disturbed() && !meets(*result->value)) return outcome;
  outcome.value = in_unit(*result->value);
  outcome.status = meets(*result->value) ? TargetStatus::kMet : TargetStatus::kMissed;
  outcome.marginal =
      result->interval && meets(result->interval->low) != meets(result->interval->high);
  if (result->ceiling) {
    outcome.ceiling = in_unit(*result->ceiling);
    outcome.ruled_out = !meets(*result->ceiling) && !meets(*result->value);
  }
  return outcome;
}

}  // namespace dyno
