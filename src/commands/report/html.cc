#include "commands/report/html.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "base/error.h"
#include "base/secrets.h"
#include "base/text.h"
#include "base/units.h"
#include "commands/common/run_pages.h"
#include "commands/common/run_summary.h"
#include "commands/report/report_charts.h"
#include "render/anonymize.h"
#include "report_assets.h"
#include "results/result_json.h"
#include "results/run.h"
#include "results/run_rows.h"

namespace dyno {
namespace {

// The page's Content-Security-Policy lets it load nothing. All of a user's text is in the JSON
// data, which the scripts insert only as text, never as markup.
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

Json page_to_json(const Page& page) {
  Json json = {{"heading", page.heading},
               {"subheading", page.subheading},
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

Json pages_to_json(const std::vector<Page>& pages) {
  Json shown = Json::array();
  for (const Page& page : pages) {
    if (!page.table.rows.empty() || !page.notes.empty()) shown.push_back(page_to_json(page));
  }
  return shown;
}

// The answer comes first, then the table that bears it out, and only then the charts.
Json parts_of(const Run& run) {
  constexpr size_t kMostRowsAboveCharts = 12;
  RunPages shown = pages_of(run, Medium::kReport);
  std::vector<Page>& rest = shown.results;
  std::vector<std::string> answer = shown.conclusion;
  const bool has_verdict = !shown.comparison.table.rows.empty();
  if (answer.empty() && !has_verdict && run.command != RunCommand::kImport &&
      run.command != RunCommand::kSweep) {
    answer = winner_notes(run);
  }
  std::vector<Page> lead;
  auto first = std::find_if(rest.begin(), rest.end(), std::mem_fn(&Page::is_lead));
  if (first == rest.end()) first = rest.begin();
  if (first != rest.end() &&
      (first->table.rows.size() <= kMostRowsAboveCharts || (answer.empty() && !has_verdict))) {
    lead.push_back(*first);
    rest.erase(first);
  }
  rest.insert(rest.end(), {{.notes = shown.builds}, {.notes = shown.problems}});
  return {{"busy", disturbance_page(run).notes},
          {"answer", answer},
          {"verdicts", pages_to_json({shown.comparison})},
          {"advice", advice_notes(run)},
          {"lead", pages_to_json(lead)},
          {"pages", pages_to_json(rest)}};
}

// Lists each distinct row that did not run, with the end of its log if there is one.
Json failures_of(const ReportedRun& reported) {
  Json failures = Json::array();
  std::set<std::string> seen;
  for_each_result_row(reported.run, [&](const Result& row) {
    // A prediction's own pages say which models do not fit.
    if (row.status == Status::kOk ||
        (row.kind == ResultKind::kPredict && row.status == Status::kSkipped)) {
      return;
    }
    const std::string file = log_path_of(row);
    const std::string where =
        join({row.kind == ResultKind::kKernel ? row.test.name() : row.model, row.label}, " on ");
    if (!seen.insert(where + file + row.reason).second) return;
    const std::string tail = reported.logs.contains(row.id) ? reported.logs.at(row.id) : "";
    remember_secrets_in(tail);
    failures.push_back({{"where", where},
                        {"status", status_name(row.status)},
                        {"reason", printable(row.reason)},
                        {"file", file},
                        {"tail", without_secrets(tail)}});
  });
  return failures;
}

Json machine_facts(const Properties& machine) {
  Json facts = Json::array();
  for (const auto& fact : machine) {
    std::string name = fact.first;
    std::string value = property_text(machine, name);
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
  // Imported results were not measured on the machine that imported them.
  const Properties machine = run.command == RunCommand::kImport ? Properties{} : run.machine;
  std::string command = "llm-dyno";
  for (const std::string& argument : run.arguments) command += " " + shell_word(argument);
  Json section = {{"id", run.id},
                  {"kind", run.command.name()},
                  {"model", models_line(run)},
                  {"started", run.started},
                  {"typed", command},
                  {"device", hardware_line(run)},
                  {"machine", machine_facts(machine)},
                  {"charts", charts_of(reported)},
                  {"failures", failures_of(reported)}};
  section.update(parts_of(run));
  return section;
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
    // A failed program's output can name anything in any form, so it is dropped.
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
