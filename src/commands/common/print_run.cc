#include "commands/common/print_run.h"

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <functional>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/os/terminal.h"
#include "base/reporter.h"
#include "base/text.h"
#include "commands/common/run_pages.h"
#include "commands/common/run_summary.h"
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

// Says what was run, and on what.
Page subject_page(const Run& run, const RunPages& shown) {
  Page page;
  for (const auto& [name, text] :
       {std::pair{"Hardware", hardware_line(run)}, {"Model", models_line(run)}}) {
    if (!text.empty()) page.notes.push_back(fmt::format("{}: {}", name, text));
  }
  for (const std::string& note : shown.builds.empty() ? build_notes(run) : shown.builds) {
    page.notes.push_back(note);
  }
  return page;
}

// A forum or a pull request gets the verdict and what it is about, with the rest folded away. A run
// without a verdict has its first table in that place.
std::string render_for_sharing(const Run& run, RunPages shown) {
  const Page subject = subject_page(run, shown);
  std::vector<Page>& rest = shown.results;
  for (Page& page : rest) {
    std::erase_if(page.notes, [&](const std::string& note) {
      return std::count(subject.notes.begin(), subject.notes.end(), note) > 0;
    });
  }
  std::vector<Page> open{{.notes = shown.conclusion}, shown.comparison};
  if (shown.comparison.table.rows.empty() && !run.bisection && !rest.empty()) {
    const auto found = std::find_if(rest.begin(), rest.end(), std::mem_fn(&Page::is_lead));
    const auto lead = found == rest.end() ? rest.begin() : found;
    open.push_back(*lead);
    rest.erase(lead);
  }
  open.push_back(subject);
  rest.insert(rest.end(), {{.notes = shown.problems}, {.notes = shown.advice}});
  const std::string folded = render_pages(rest, Format::kMarkdown, {});
  return render_pages(open, Format::kMarkdown, {}) +
         (folded.empty()
              ? ""
              : fmt::format("\n<details><summary>All results</summary>\n\n{}\n</details>\n",
                            folded));
}

// In a terminal the eye falls on the end, so the verdicts go last.
std::string render_for_terminal(const Run& run, RunPages shown, const TerminalStyle& style) {
  std::vector<Page>& pages = shown.results;
  // Problems read best right under the table that they are about, if there is only one.
  if (shown.comparison.table.rows.empty() && pages.size() == 1) {
    pages[0].notes.insert(pages[0].notes.end(), shown.problems.begin(), shown.problems.end());
    shown.problems.clear();
  }
  pages.insert(pages.end(), {shown.comparison,
                             {.notes = shown.problems},
                             {.notes = shown.advice},
                             {.notes = shown.conclusion}});
  std::string text = render_pages(pages, Format::kTable, style);
  if (!shown.ends_with_markdown) return text;
  return text + "\nFor an issue, in Markdown:\n\n" +
         render_pages({{.notes = shown.conclusion}, subject_page(run, shown)}, Format::kMarkdown,
                      {});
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
  RunPages shown = pages_of(run, Medium::kText);
  const Page busy = disturbance_page(run);
  std::string results = format == Format::kMarkdown
                            ? render_for_sharing(run, std::move(shown))
                            : render_for_terminal(run, std::move(shown), style);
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
