#include "runner/kernel_plan.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "model/synthetic.h"
#include "runner/kernel_catalog.h"

namespace dyno {
namespace {

std::set<std::string> parse_groups(const KernelSelection& selection) {
  const std::vector<std::string> known(std::begin(kKernelGroups), std::end(kKernelGroups));
  if (selection.groups.empty() && selection.cases.empty()) return {known.begin(), known.end()};
  std::set<std::string> groups;
  for (const std::string& list : selection.groups) {
    for (const std::string_view word : split(list, ',')) {
      const std::string group = to_lower(trim(word));
      if (std::find(known.begin(), known.end(), group) == known.end()) {
        throw UsageError("there is no group '{}'. Use one of: {}.", word, join(known, ", "));
      }
      groups.insert(group);
    }
  }
  return groups;
}

std::vector<KernelCase> cases_named(const std::string& text,
                                    const std::vector<KernelCase>& catalog) {
  try {
    return {parse_kernel_case(text)};
  } catch (const UsageError&) {
    const std::string part = to_lower(trim(text));
    std::vector<KernelCase> found;
    std::copy_if(catalog.begin(), catalog.end(), std::back_inserter(found),
                 [&](const KernelCase& shape) {
                   return to_lower(shape.name()).find(part) != std::string::npos;
                 });
    if (found.empty() || part.empty()) throw;
    return found;
  }
}

class ModelShelf {
 public:
  explicit ModelShelf(const std::optional<std::string>& argument) {
    if (argument) given = models_.emplace_back(std::make_shared<ModelSource>(*argument));
  }

  // Gives the case its model, and the model's name its one spelling.
  PlannedCase plan(KernelCase shape) {
    if (!shape.runs_model()) return {shape};
    auto found = std::find_if(models_.begin(), models_.end(), [&](const auto& model) {
      return equal_ignoring_case(case_model_name(*model), shape.model);
    });
    if (found == models_.end()) {
      found =
          models_.insert(found, std::make_shared<ModelSource>(parse_synthetic(shape.model).name()));
    }
    shape.model = case_model_name(**found);
    return {shape, *found};
  }

  std::shared_ptr<const ModelSource> given;

 private:
  std::vector<std::shared_ptr<const ModelSource>> models_;
};

}  // namespace

Work PlannedCase::work_of_one_pass() const {
  if (!model) return shape.work();
  const CostModel cost(model->model(), TensorType::kF16);
  return shape.kind == KernelCase::Kind::kModelPrefill ? cost.forward(shape.tokens, 0)
                                                       : cost.decode_step(shape.tokens, 0);
}

Work PlannedCase::work() const {
  return work_of_one_pass() * (shape.kind == KernelCase::Kind::kModelDecode ? shape.tokens : 1);
}

double PlannedCase::memory_bytes() const {
  if (!model) return shape.memory_bytes();
  return static_cast<double>(model->model().weight_bytes() +
                             CostModel(model->model(), TensorType::kF16).cache_bytes(shape.tokens));
}

KernelPlan plan_kernels(const KernelSelection& selection) {
  const std::set<std::string> groups = parse_groups(selection);
  ModelShelf shelf(selection.model);
  const std::vector<KernelCase> catalog =
      shelf.given ? model_cases(*shelf.given, selection.quick) : standard_cases(selection.quick);
  KernelPlan plan{.cases = {}, .targets = {}, .model_name = shelf.given ? shelf.given->name() : ""};
  std::set<std::string> names;
  const auto add = [&](const KernelCase& shape) {
    const PlannedCase planned = shelf.plan(shape);
    if (names.insert(planned.shape.name()).second) plan.cases.push_back(planned);
  };
  for (const KernelCase& shape : catalog) {
    if (groups.contains(shape.group())) add(shape);
  }
  for (const std::string& text : selection.cases) {
    for (const KernelCase& shape : cases_named(text, catalog)) add(shape);
  }
  for (Target target : selection.targets) {
    target.shape = shelf.plan(target.shape).shape;
    if (groups.contains(target.shape.group())) add(target.shape);
    // Users are told which of their own targets a narrower run left out.
    if (selection.targets_are_users || names.contains(target.shape.name()))
      plan.targets.push_back(target);
  }
  if (plan.cases.empty()) throw UsageError("this model has no case in those groups. Try --list.");
  const auto place = [](const PlannedCase& planned) {
    return std::find(std::begin(kKernelGroups), std::end(kKernelGroups), planned.shape.group());
  };
  std::stable_sort(plan.cases.begin(), plan.cases.end(),
                   [&](const auto& left, const auto& right) { return place(left) < place(right); });
  return plan;
}

}  // namespace dyno
