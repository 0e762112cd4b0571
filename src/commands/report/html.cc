#include "commands/report/html.h"

#include <nlohmann/json.hpp>
#include <set>

#include "base/error.h"
#include "base/secrets.h"
#include "base/text.h"
#include "base/units.h"
#include "commands/common/run_pages.h"
#include "commands/report/report_charts.h"
#include "render/anonymize.h"
#include "report_assets.h"
#include "results/result_json.h"

namespace dyno {
namespace {

// Its policy lets it load nothing. All of a user's text is in the data, which the scripts set as
// text.
constexpr std::string_view kPageTemplate = R"(<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data:">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,">
<title>llm-dyno report</title>
<style>{}</style>
</head>
<body>
<noscript>This report needs JavaScript.</noscript>
<script id="data" type="application/json">{}</script>
<script>{}</script>
<script>{}</script>
</body>
</html>
)";

Json page_to_json(const Page& page, const std::string& title) {
  Json json = {
      {"heading", title.empty() ? page.heading : title},
      {"subheading", title.empty() || page.heading.empty()
                         ? page.subheading
                         : page.heading + (page.subheading.empty() ? "" : "; " + page.subheading)},
      {"key_columns", page.table.key_columns},
      {"columns", Json::array()},
      {"rows", page.table.rows},
      {"notes", page.notes}};
  for (const Column& column : page.table.columns) {
    json["columns"].push_back(
        {{"title", column.title}, {"unit", column.unit}, {"numeric", column.numeric}});
  }
  return json;
}

// Files may hold one test twice, or no speeds at all.
bool holds_every_speed(const Page& matrix, const Run& run) {
  size_t cells = 0;
  for (const std::vector<std::string>& row : matrix.table.rows) {
    for (size_t column = matrix.table.key_columns; column + 1 < row.size(); ++column) {
      if (row[column] != "-") ++cells;
    }
  }
  return cells == run.results.size() &&
         (cells == 0 || run.results.front().kind != ResultKind::kProbe);
}

Json pages_of(const Run& run) {
  Json pages = Json::array();
  const auto add = [&](const Page& page, const std::string& title = "") {
    if (!page.table.rows.empty() || !page.notes.empty()) pages.push_back(page_to_json(page, title));
  };
  add(disturbance_page(run));
  if (run.command == RunCommand::kSweep || run.command == RunCommand::kImport) {
    Page matrix = sweep_page(run, Failures::kLeftOut);
    if (run.command == RunCommand::kSweep || holds_every_speed(matrix, run)) {
      if (run.command == RunCommand::kImport) matrix.heading = "Imported results";
      add(matrix);
    } else {
      add({.table = import_page(run, run.results.size()).table}, "Imported results");
      matrix.heading = "The first of each, side by side";
      if (run.results.front().kind != ResultKind::kProbe) add(matrix);
    }
    return pages;
  }
  if (run.command == RunCommand::kCheckup) {
    const std::vector<Page> screen = checkup_pages(run);
    add(screen.front());
    for (const Page& page : result_pages(part_of(run, RunCommand::kBench))) add(page);
    add(screen.back());
    add(kernels_page(part_of(run, RunCommand::kKernels)), "Kernels");
  } else {
    for (const Page& page : result_pages(run)) add(page);
  }
  add(comparison_page(run));
  add({.notes = problem_notes(run, Failures::kLeftOut)});
  return pages;
}

Json failures_of(const ReportedRun& reported) {
  Json failures = Json::array();
  std::set<std::string> seen;
  for (const Result& result : reported.run.results) {
    if (result.status == Status::kOk) continue;
    const std::string file = log_path_of(result);
    const std::string where =
        join({result.kind == ResultKind::kKernel ? result.test.name() : result.model, result.label},
             " on ");
    if (!seen.insert(where + file + result.reason).second) continue;
    const std::string tail = reported.logs.contains(result.id) ? reported.logs.at(result.id) : "";
    remember_secrets_in(tail);
    failures.push_back({{"where", where},
                        {"status", status_name(result.status)},
                        {"reason", printable(result.reason)},
                        {"file", file},
                        {"tail", without_secrets(tail)}});
  }
  return failures;
}

Json machine_facts(const Run& run) {
  Json facts = Json::array();
  for (const auto& fact : run.machine) {
    std::string name = fact.first;
    std::string value = property_text(run.machine, name);
    if (name.ends_with("_bytes")) {
      name.erase(name.size() - 6);
      value = format_bytes(parse_integer(value).value_or(0));
    }
    std::replace(name.begin(), name.end(), '_', ' ');
    facts.push_back(Json::array({name, value}));
  }
  return facts;
}

Json section_of(const ReportedRun& reported) {
  const Run& run = reported.run;
  std::string command = "llm-dyno";
  for (const std::string& argument : run.arguments) command += " " + shell_word(argument);
  return {{"id", run.id},
          {"kind", run.command.name()},
          {"started", run.started},
          {"typed", command},
          {"device", run.command == RunCommand::kImport ? "" : run.machine.text(fact_key::kCpu)},
          {"machine", run.command == RunCommand::kImport ? Json::array() : machine_facts(run)},
          {"advice", advice_notes(run)},
          {"charts", charts_of(reported)},
          {"pages", pages_of(run)},
          {"failures", failures_of(reported)}};
}

}  // namespace

std::string render_html(const Report& report,
                        const std::optional<std::vector<std::string>>& private_names) {
  Json data = {{"runs", Json::array()}, {"histories", Json::array()}};
  for (const ReportedRun& reported : report.runs) data["runs"].push_back(section_of(reported));
  for (const History& history : report.histories) {
    data["histories"].push_back(history_chart(history));
  }
  if (private_names) {
    Json runs = Json::array();
    for (const ReportedRun& reported : report.runs) runs.push_back(run_document(reported.run));
    // A program's own output can name anything, in any form.
    for (Json& section : data["runs"]) {
      for (Json& failure : section["failures"]) {
        const std::string reason = failure["reason"];
        failure.update(
            {{"reason", reason.substr(0, reason.find('\n'))}, {"file", ""}, {"tail", ""}});
      }
    }
    anonymize(data, runs, *private_names);
  }
  // With no "<" in it, the data can neither end its element nor open a comment.
  const std::string text = replace_all(to_text(data), "<", "\\u003c");
  return fmt::format(kPageTemplate, kReportStyle, text, kChartLibrary, kReportScript);
}

}  // namespace dyno
