#pragma once

#include <vector>

#include "render/table.h"
#include "results/run.h"

namespace dyno {

// Shows an import as a sweep's matrix. If that would hide a result, a full list comes before it.
std::vector<Page> imported_report_pages(const Run& run);

}  // namespace dyno
