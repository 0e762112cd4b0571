#include "render/cells.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "base/text.h"
#include "base/units.h"
#include "render/shared_notes.h"

namespace dyno {
namespace {

// Text to type or to save is kept with the sentences that introduce it.
std::vector<std::string> sentences_of(std::string_view message) {
  std::vector<std::string> sentences;
  if (message.find('\n') != std::string_view::npos) return {std::string(message)};
  for (size_t end = 0; (end = message.find(". ")) != std::string_view::npos;
       message.remove_prefix(end + 2)) {
    sentences.emplace_back(message.substr(0, end + 1));
  }
  sentences.emplace_back(message);
  return sentences;
}

}  // namespace

Page disturbance_page(const Run& run) {
  const Disturbance disturbance = run.disturbance();
  if (!disturbance) return {};
  return {.notes = {fmt::format("The machine was busy: {} Figures marked * do not show what it can "
                                "do, and nothing is cached, calibrated or concluded from them.",
                                disturbance->message)}};
}

std::vector<Warning> warnings_left_to_say(const Result& result) {
  std::vector<Warning> warnings = result.warnings;
  if (const Disturbance said = result.disturbance()) {
    std::erase_if(warnings, [&](const Warning& warning) { return warning.code == said->code; });
  }
  return warnings;
}

std::string marked_number(double number, const Result& result) {
  return format_number(number) + (result.is_disturbed() ? "*" : "");
}

std::string value_cell(const Result* result) {
  if (result == nullptr || !result->value) return "-";
  if (result->unit == Unit::kBytes) return format_bytes(std::llround(*result->value));
  return marked_number(*result->value, *result);
}

std::string share_cell(const Result* result) {
  if (result == nullptr || !result->value || !result->ceiling) return "-";
  return fmt::format("{:.0f}%", 100 * *result->value / *result->ceiling);
}

std::string share_interval_cell(const Result* result) {
  const auto low = result == nullptr ? std::nullopt : result->metrics.get(metric_key::kShareLow);
  if (!low) return "-";
  return fmt::format("{:.0f}-{:.0f}%", 100 * *low,
                     100 * result->metrics.get(metric_key::kShareHigh).value_or(0));
}

std::string interval_cell(const Result* result) {
  if (result == nullptr || !result->interval) return "-";
  return fmt::format("{}-{}", format_number(result->interval->low),
                     format_number(result->interval->high));
}

std::string counted(const std::string& count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == "1" ? "" : "s");
}

std::string load_text(const Result& result) {
  if (const auto rate = result.settings.get(setting_key::kRate)) {
    return fmt::format("{:g} req/s", *rate);
  }
  const std::string users = result.settings.text(setting_key::kUsers);
  return users.empty() ? "" : counted(users, "user");
}

std::vector<Column> rate_columns() {
  return {{"GB/s", "", true}, {"Gop/s", "", true}, {"of", "roof", true}, {"roof"}};
}

std::vector<std::string> rate_cells(const Result& result) {
  const auto scaled = [&](Key<double> key, double factor) -> std::string {
    const std::optional<double> number = result.metrics.get(key);
    return number ? marked_number(*number * factor, result) : "-";
  };
  const std::optional<double> share = result.metrics.get(metric_key::kShareOfRoof);
  const bool in_cache = result.metrics.get(metric_key::kFitsInCache).value_or(false);
  return {scaled(metric_key::kGigabytesPerSecond, 1),
          scaled(metric_key::kOperationsPerSecond, 1e-9),
          share ? fmt::format("{:.0f}%", 100 * *share) : "-",
          share ? result.metrics.text(metric_key::kRoof) + (in_cache ? ", in cache" : "") : "-"};
}

std::vector<std::string> advice_notes(const Run& run) {
  std::vector<std::string> codes;
  std::map<std::string, std::vector<LabelledText>> by_code;
  for (const Advice& advice : run.advice) {
    const std::string code(advice.code == AdviceCode::kNearRoof ? name_of(AdviceCode::kRoof)
                                                                : advice.code.name());
    if (!by_code.contains(code)) codes.push_back(code);
    by_code[code].push_back({advice.label, sentences_of(advice.message)});
  }
  std::vector<std::string> notes;
  for (const std::string& code : codes) {
    for (std::string& line : take_alike_openings(by_code[code])) notes.push_back(std::move(line));
    for (std::string& line : each_sentence_once(by_code[code])) {
      notes.push_back(std::move(line));
    }
  }
  return notes;
}

std::vector<std::string> problem_notes(const Run& run, Failures failures) {
  std::vector<std::string> notes;
  std::set<std::string> seen;
  const auto add = [&](const std::string& note) {
    if (seen.insert(note).second) notes.push_back(note);
  };
  std::map<std::pair<std::string, std::string>, int> rows_by_failure;
  for (const Result& result : run.results) ++rows_by_failure[{result.label, result.reason}];
  std::vector<LabelledText> failed;
  for (const Result& result : run.results) {
    if (result.status == Status::kOk || failures == Failures::kLeftOut) continue;
    // A backend fails as a whole, and so may a runtime; a kernel case fails by itself.
    const bool alone =
        result.kind == ResultKind::kKernel && rows_by_failure[{result.label, result.reason}] == 1;
    const std::string label = (result.kind == ResultKind::kPredict ? result.model : result.label) +
                              (alone ? ", " + result.test.name() : "");
    const std::string reason = fmt::format("{}: {}", status_name(result.status), result.reason);
    if (seen.insert(label + reason).second) failed.push_back({label, {reason}});
  }
  notes = each_sentence_once(failed);
  for (const Result& result : run.results) {
    for (const Warning& warning : warnings_left_to_say(result)) {
      // A row with rates shows "in cache" in its own cell.
      if (warning.code != WarningCode::kFitsInCache ||
          !result.metrics.has(metric_key::kShareOfRoof)) {
        add("Note: " + warning.message);
      }
    }
  }
  if (!run.complete) add("This run did not finish; these are the results that it had.");
  return notes;
}

}  // namespace dyno
