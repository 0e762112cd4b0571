#pragma once

#include <vector>

#include "base/reporter.h"
#include "model/cost/kernel_case.h"
#include "model/library/model_source.h"

namespace dyno {

// Gives the built-in cases of every group, in the order of the groups.
std::vector<KernelCase> standard_cases(bool quick, const std::vector<TensorType>& types);

// Gives the same groups in one model's shapes. Weights whose type is not in `types` are left out.
std::vector<KernelCase> model_cases(const ModelSource& source, bool quick,
                                    const std::vector<TensorType>& types, Reporter& reporter);

// Gives the model's name as it appears in the name of a case.
std::string case_model_name(const ModelSource& source);

}  // namespace dyno
