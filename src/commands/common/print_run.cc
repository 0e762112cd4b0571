#include "commands/common/print_run.h"

#include <cerrno>
#include <cstdio>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/os/terminal.h"
#include "base/reporter.h"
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

std::string render_pages(const std::vector<Page>& pages, Format format,
                         const TerminalStyle& style) {
  std::vector<std::string> parts;
  for (const Page& page : pages) {
    std::string text =
        format == Format::kMarkdown ? render_markdown(page) : render_terminal(page, style);
    if (!text.empty()) parts.push_back(std::move(text));
  }
  return join(parts, "\n");
}

// The verdicts go where the eye falls: last in a terminal, and first in Markdown, where the results
// are folded away as suits a comment on a pull request.
std::string render_for_people(const Run& run, Format format, const TerminalStyle& style) {
  RunPages shown = pages_of(run, Medium::kText);
  std::vector<Page>& pages = shown.results;
  const bool has_comparison = !shown.comparison.table.rows.empty();
  // Problems read best right under the table that they are about, if there is only one.
  if (!has_comparison && pages.size() == 1) {
    pages[0].notes.insert(pages[0].notes.end(), shown.problems.begin(), shown.problems.end());
    shown.problems.clear();
  }
  const std::vector<Page> verdicts{
      shown.comparison, {.notes = shown.problems}, {.notes = shown.advice}};
  if (format == Format::kMarkdown && has_comparison && !pages.empty()) {
    return fmt::format("{}\n<details><summary>All results</summary>\n\n{}\n</details>\n",
                       render_pages(verdicts, format, style), render_pages(pages, format, style));
  }
  pages.insert(pages.end(), verdicts.begin(), verdicts.end());
  return render_pages(pages, format, style);
}

}  // namespace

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
  return render_pages({busy}, format, style) + "\n" + results;
}

TerminalStyle output_style() {
  return {terminal_width(StandardStream::kOutput), takes_colour(StandardStream::kOutput)};
}

void print_output(std::string_view text, Reporter& reporter) {
  reporter.clear_progress();
  if (std::fwrite(text.data(), 1, text.size(), stdout) == text.size() && std::fflush(stdout) == 0) {
    return;
  }
  if (errno == EPIPE) throw Interrupted();  // The reader has seen enough, as with `head`.
  throw Error("cannot write to standard output: {}", describe_errno(errno));
}

}  // namespace dyno
