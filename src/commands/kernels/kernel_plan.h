#pragma once

#include <memory>
#include <vector>

#include "commands/kernels/targets.h"
#include "model/library/model_source.h"

namespace dyno {

// Which cases the user asked for.
struct KernelSelection {
  std::vector<std::string> groups{};  // With no group and no case, all groups.
  std::vector<std::string> cases{};   // Each a name, or a part of some built-in cases' names.
  bool quick = false;
  bool with_other_types = false;  // Those that ggml has and we do not.
  std::optional<std::string> model{};
  std::vector<Target> targets{};
  bool targets_are_users = false;
};

struct PlannedCase {
  KernelCase shape;
  std::shared_ptr<const ModelSource> model{};  // If it runs one.
  std::string model_name{};                    // That it runs, or has its shape from.

  Work work() const;
  Work work_of_one_pass() const;  // Less than work() only when a model decodes.
  double memory_bytes() const;
};

struct KernelPlan {
  std::vector<PlannedCase> cases;
  std::vector<Target> targets;
};

// A target's case is run with its group, whether or not it is a built-in one. Throws UsageError.
KernelPlan plan_kernels(const KernelSelection& selection);

}  // namespace dyno
