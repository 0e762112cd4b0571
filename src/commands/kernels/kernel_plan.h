#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "base/reporter.h"
#include "commands/kernels/targets.h"
#include "model/library/model_source.h"

namespace dyno {

// The cases that the user asked for.
struct KernelSelection {
  // If no group and no case is given, all groups run.
  std::vector<std::string> groups{};
  // Each is a case's whole name, or a part of the names of some built-in cases.
  std::vector<std::string> cases{};
  bool quick = false;
  // If set, the weight types that ggml has and our engine lacks are included.
  bool with_other_types = false;
  std::optional<std::string> model{};
  std::vector<Target> targets{};
  bool targets_are_users = false;
  // If this is set, every case with weights runs in this layout, whatever its name says.
  std::optional<WeightLayout> layout{};
};

struct PlannedCase {
  KernelCase shape;
  std::shared_ptr<const ModelSource> model{};  // It is null unless the case runs a model.
  std::string model_name{};                    // The case runs this model, or has its shape.

  // Another engine's work is that of the case in place, since we know only what its file holds.
  PlannedCase as_stored() const;

  Work work() const;
  // This is less than work() only for a model's decode, which takes one pass for each token.
  Work work_of_one_pass() const;
  double memory_bytes() const;
};

struct KernelPlan {
  std::vector<PlannedCase> cases;
  std::vector<Target> targets;
};

// A target's case runs whenever its group does, even if it is not a built-in case. An unknown group
// or case throws UsageError.
KernelPlan plan_kernels(const KernelSelection& selection, Reporter& reporter);

}  // namespace dyno
