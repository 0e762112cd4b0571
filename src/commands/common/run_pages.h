#pragma once

#include <string>
#include <vector>

#include "render/cells.h"
#include "render/table.h"
#include "results/run.h"

// Each command has one function that turns its run into pages, and declares it in a `*_pages.h`
// header in its own folder. run_pages.cc has the table of those functions.
namespace dyno {

enum class Medium {
  kText,   // This is a terminal or Markdown.
  kReport  // This is the HTML report, which has more room, and shows failures and advice itself.
};

// What people are shown of a run. The parts are separate because each format orders them its own
// way.
struct RunPages {
  std::vector<Page> results{};
  Page comparison{};
  std::vector<std::string> problems{};
  std::vector<std::string> advice{};
  // These sentences are the run's answer, for a command whose comparison is not.
  std::vector<std::string> conclusion{};
  // If this is empty, build_notes() says what was run.
  std::vector<std::string> builds{};
  bool ends_with_markdown = false;  // In a terminal, its verdict is repeated for pasting.
};

// Gives the pages of the command that made the run, without empty pages or columns.
RunPages pages_of(const Run& run, Medium medium);

// Completes a command's own pages with the run's comparison, problems and advice.
RunPages with_findings(std::vector<Page> results, const Run& run, Medium medium);

inline Failures failures_in(Medium medium) {
  return medium == Medium::kReport ? Failures::kLeftOut : Failures::kNoted;
}

// Shows the power and the energy of a token. It is empty unless a counter was read.
Page energy_page(const Run& run);

// Lists the run's comparisons, with the rows that changed first.
Page comparison_page(const Run& run);

}  // namespace dyno
