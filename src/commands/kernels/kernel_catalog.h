#pragma once

#include <vector>

#include "model/cost/kernel_case.h"
#include "model/library/model_source.h"

namespace dyno {

// The built-in cases of every group, in the order of the groups.
std::vector<KernelCase> standard_cases(bool quick, const std::vector<TensorType>& types);

// The same groups in one model's shapes, for its weights that are of these types.
std::vector<KernelCase> model_cases(const ModelSource& source, bool quick,
                                    const std::vector<TensorType>& types);

// As the name of a case holds it.
std::string case_model_name(const ModelSource& source);

}  // namespace dyno
