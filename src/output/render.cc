#include "output/render.h"

#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/progress.h"
#include "base/text.h"
#include "measure/result_json.h"
#include "output/csv.h"
#include "output/run_pages.h"

namespace dyno {
namespace {

constexpr std::pair<std::string_view, Format> kFormats[] = {{"table", Format::kTable},
                                                            {"json", Format::kJson},
                                                            {"jsonl", Format::kJsonLines},
                                                            {"csv", Format::kCsv},
                                                            {"md", Format::kMarkdown}};

std::string render_json_lines(const Run& run) {
  std::string text;
  for (const Result& result : run.results) text += to_text(result) + "\n";
  return text;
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
  const Page page = run.command == "bench" ? bench_page(run) : plain_page(run);
  return format == Format::kMarkdown ? render_markdown(page) : render_terminal(page, style);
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
