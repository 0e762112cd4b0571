#pragma once

#include "commands/common/run_pages.h"
#include "commands/report/imported_pages.h"
#include "results/run.h"

namespace dyno {

// A terminal lists at most this many imported results.
inline constexpr size_t kMaxListedImports = 200;

// Lists up to `max_rows` imported results. It notes its own problems.
Page import_page(const Run& run, size_t max_rows);

inline RunPages import_pages(const Run& run, Medium medium) {
  if (medium == Medium::kReport) return {.results = imported_report_pages(run)};
  return {.results = {import_page(run, kMaxListedImports)}};
}

}  // namespace dyno
