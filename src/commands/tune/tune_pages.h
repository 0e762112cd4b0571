#pragma once

#include "commands/common/run_pages.h"
#include "results/run.h"

namespace dyno {

// Gives the page of a settings search, or else a page for each tuned thread count or listed
// profile.
RunPages tune_pages(const Run& run, Medium medium);

// Lists the settings that a search tried on another engine. `run` holds their results.
Page settings_page(const SearchOutcome& search, const Run& run);

}  // namespace dyno
