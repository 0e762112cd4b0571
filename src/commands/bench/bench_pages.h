#pragma once

#include <vector>

#include "commands/common/run_pages.h"
#include "results/run.h"

namespace dyno {

// Shows the backends side by side, with the ceiling under them.
Page bench_page(const Run& run);

// Shows the start-up times and the peak memory, of those backends that give any.
Page process_page(const Run& run);

// This page is empty unless a server was measured.
Page latency_page(const Run& run);

// This page is empty unless --eval was given.
Page evaluation_page(const Run& run);

// This page is empty unless several models were measured.
Page quant_page(const Run& run);

// Gives a page for each test that --profile split into operations.
std::vector<Page> profile_pages(const Run& run);

inline RunPages bench_pages(const Run& run, Medium medium) {
  std::vector<Page> pages = profile_pages(run);
  pages.insert(pages.begin(), {bench_page(run), process_page(run), latency_page(run),
                               energy_page(run), evaluation_page(run), quant_page(run)});
  std::erase_if(pages, [](const Page& page) { return page.table.rows.empty(); });
  return with_findings(std::move(pages), run, medium);
}

}  // namespace dyno
