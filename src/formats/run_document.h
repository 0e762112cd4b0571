#pragma once

#include <string_view>
#include <vector>

#include "results/result.h"

namespace dyno {

// Reads the results of the first document in `text` that llm-dyno itself printed with --json,
// however it is laid out and whatever lies around it. Gives none if there is no whole document.
// Throws for one from a newer llm-dyno, which `source` names.
std::vector<Result> results_in_run_document(std::string_view text, std::string_view source);

}  // namespace dyno
