#include "commands/common/print_run.h"

#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/progress.h"
#include "base/text.h"
#include "commands/common/run_pages.h"
#include "render/csv.h"
#include "results/result_json.h"

namespace dyno {
namespace {

std::string render_json_lines(const Run& run) {
  std::string text;
  for_each_row(run, [&](const Json& row) { text += to_text(row) + "\n"; });
  return text;
}

template <class Render>
std::string render_pages(const std::vector<Page>& pages, Render render) {
  std::vector<std::string> parts;
  for (const Page& page : pages) {
    if (std::string text = render(page); !text.empty()) parts.push_back(std::move(text));
  }
  return join(parts, "\n");
}

// The verdicts go where the eye falls: last in a terminal, and first in a pull request's comment,
// where all else is folded away.
std::string render_for_people(const Run& run, Format format, const TerminalStyle& style) {
  if (run.command == RunCommand::kSweep || run.command == RunCommand::kImport) {
    const Page page = run.command == RunCommand::kSweep ? sweep_page(run) : import_page(run);
    return format == Format::kMarkdown ? render_markdown(page) : render_terminal(page, style);
  }
  const auto render = [&](const Page& page) {
    return format == Format::kMarkdown ? render_markdown(page) : render_terminal(page, style);
  };
  if (run.command == RunCommand::kCheckup) return render_pages(checkup_pages(run), render);
  std::vector<Page> pages = result_pages(run);
  const std::vector<Page> verdicts{
      comparison_page(run), {.notes = problem_notes(run)}, {.notes = advice_notes(run)}};
  if (format == Format::kMarkdown && !pages.empty() && !run.comparisons.empty()) {
    return fmt::format("{}\n<details><summary>All results</summary>\n\n{}\n</details>\n",
                       render_pages(verdicts, render_markdown),
                       render_pages(pages, render_markdown));
  }
  if (run.comparisons.empty() && pages.size() == 1) {
    pages[0].notes.insert(pages[0].notes.end(), verdicts[1].notes.begin(), verdicts[1].notes.end());
    pages.push_back(verdicts[2]);
  } else {
    pages.insert(pages.end(), verdicts.begin(), verdicts.end());
  }
  return render_pages(pages, render);
}

}  // namespace

std::vector<Page> result_pages(const Run& run) {
  if (run.command == RunCommand::kCompare) return {};
  if (run.command == RunCommand::kPredict) return predict_pages(run);
  if (run.command == RunCommand::kTune) {
    const bool is_search = !run.results.empty() && run.results.front().metrics.contains("stage");
    return is_search ? std::vector{settings_page(run)} : tune_pages(run);
  }
  if (run.command == RunCommand::kProbe) return {devices_page(run), cpu_probe_page(run)};
  if (run.command == RunCommand::kKernels) {
    std::vector<Page> pages{kernels_page(run)};
    if (!run.targets.empty()) pages.push_back(targets_page(run));
    return pages;
  }
  std::vector<Page> pages = profile_pages(run);
  pages.insert(pages.begin(), {bench_page(run), latency_page(run), evaluation_page(run)});
  std::erase_if(pages, [](const Page& page) { return page.table.rows.empty(); });
  return pages;
}

Format parse_format(std::string_view name) {
  for (const auto& [known, format] : kFormats) {
    if (equal_ignoring_case(name, known)) return format;
  }
  throw UsageError("there is no format '{}'. Use table, json, jsonl, csv or md.", name);
}

std::string render_run(const Run& run, Format format, const TerminalStyle& style) {
  if (format == Format::kJson) return to_text(run_document(run), /*indented=*/true) + "\n";
  if (format == Format::kJsonLines) return render_json_lines(run);
  if (format == Format::kCsv) return render_csv(run);
  const Page busy = disturbance_page(run);
  std::string results = render_for_people(run, format, style);
  if (busy.notes.empty()) return results;
  return (format == Format::kMarkdown ? render_markdown(busy) : render_terminal(busy, style)) +
         "\n" + results;
}

TerminalStyle output_style() {
  return {terminal_width(STDOUT_FILENO), takes_colour(STDOUT_FILENO)};
}

void print_output(std::string_view text) {
  clear_progress();
  if (std::fwrite(text.data(), 1, text.size(), stdout) == text.size() && std::fflush(stdout) == 0) {
    return;
  }
  if (errno == EPIPE) throw Interrupted();  // The reader has seen enough, as with `head`.
  throw Error("cannot write to standard output: {}", describe_errno(errno));
}

}  // namespace dyno
