#include "commands/kernels/kernel_plan.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/reporter.h"
#include "base/text.h"
#include "commands/kernels/kernel_catalog.h"
#include "model/cost/model_layout.h"
#include "model/synthetic/synthetic.h"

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
  const std::string part = to_lower(trim(text));
  std::vector<KernelCase> found;
  for (const KernelCase& shape : catalog) {
    if (!part.empty() && to_lower(shape.name()).find(part) != std::string::npos) {
      found.push_back(shape);
    }
  }
  try {
    // A whole name selects only its own case, although "...-t1" is also the start of "...-t128".
    const KernelCase named = parse_kernel_case(text);
    const bool is_built_in = std::any_of(found.begin(), found.end(), [&](const KernelCase& shape) {
      return equal_ignoring_case(shape.name(), part);
    });
    if (!named.runs_model() || is_built_in || found.empty()) return {named};
  } catch (const UsageError&) {
    if (found.empty()) throw;
  }
  return found;
}

// Opens each model that end-to-end cases name once, however its name is capitalized.
class CaseModels {
 public:
  CaseModels(const std::optional<std::string>& argument, Reporter& reporter) : reporter_(reporter) {
    if (!argument) return;
    given = std::make_shared<ModelSource>(*argument, reporter_);
    spellings_[to_lower(case_model_name(*given))] = given;
  }

  // Attaches the case's model, and rewrites the model's name in its canonical spelling.
  PlannedCase plan(KernelCase shape) {
    if (!shape.runs_model()) return {shape};
    std::shared_ptr<const ModelSource>& model = spellings_[to_lower(shape.model)];
    if (!model) {
      model = std::make_shared<ModelSource>(parse_synthetic(shape.model).name(), reporter_);
    }
    shape.model = case_model_name(*model);
    return {shape, model, model->name()};
  }

  bool has_model_of(const KernelCase& shape) const {
    return spellings_.contains(to_lower(shape.model));
  }

  std::shared_ptr<const ModelSource> given;

 private:
  Reporter& reporter_;
  std::map<std::string, std::shared_ptr<const ModelSource>> spellings_;
};

ModelLayout case_layout(const PlannedCase& planned) {
  return {planned.model->model(),
          planned.shape.layout == WeightLayout::kInPlace ? 0 : kNoWeightLimit};
}

}  // namespace

PlannedCase PlannedCase::as_stored() const {
  return {shape.in_layout(WeightLayout::kInPlace), model, model_name};
}

Work PlannedCase::work_of_one_pass() const {
  if (!model) return shape.work();
  const ModelLayout layout = case_layout(*this);
  const CostModel cost(model->model(), TensorType::kF16, &layout);
  return shape.kind == KernelCase::Kind::kModelPrefill ? cost.forward(shape.tokens, 0)
                                                       : cost.decode_step(shape.tokens, 0);
}

Work PlannedCase::work() const {
  return work_of_one_pass() * (shape.kind == KernelCase::Kind::kModelDecode ? shape.tokens : 1);
}

double PlannedCase::memory_bytes() const {
  if (!model) return shape.memory_bytes();
  return static_cast<double>(model->model().weight_bytes() + case_layout(*this).grown_bytes() +
                             CostModel(model->model(), TensorType::kF16).cache_bytes(shape.tokens));
}

KernelPlan plan_kernels(const KernelSelection& selection, Reporter& reporter) {
  const std::set<std::string> groups = parse_groups(selection);
  CaseModels models(selection.model, reporter);
  std::vector<TensorType> types = all_weight_types();
  if (!selection.with_other_types) types.resize(std::size(kWeightTypes));
  const std::vector<KernelCase> catalog =
      models.given ? model_cases(*models.given, selection.quick, types, reporter)
                   : standard_cases(selection.quick, types);
  KernelPlan plan;
  std::set<std::string> names;
  const auto laid_out = [&](const KernelCase& shape) {
    return shape.in_layout(selection.layout.value_or(shape.layout));
  };
  const auto add = [&](const KernelCase& shape) {
    PlannedCase planned = models.plan(laid_out(shape));
    const auto is_it = [&](const KernelCase& other) { return other.name() == shape.name(); };
    if (models.given && std::any_of(catalog.begin(), catalog.end(), is_it)) {
      planned.model_name = models.given->name();
    }
    if (names.insert(planned.shape.name()).second) plan.cases.push_back(planned);
  };
  for (const KernelCase& shape : catalog) {
    if (groups.contains(shape.group())) add(shape);
  }
  for (const std::string& text : selection.cases) {
    for (const KernelCase& shape : cases_named(text, catalog)) add(shape);
  }
  for (Target target : selection.targets) {
    if (groups.contains(target.shape.group())) add(target.shape);
    target.shape = laid_out(target.shape);
    if (models.has_model_of(target.shape)) target.shape = models.plan(target.shape).shape;
    // Users are told which of their own targets a narrower run left out.
    if (selection.targets_are_users || names.contains(target.shape.name())) {
      plan.targets.push_back(target);
    }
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
