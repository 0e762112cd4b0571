#include "commands/common/reporting.h"

#include "base/error.h"
#include "base/os/child_process.h"
#include "base/os/environment.h"
#include "base/os/process.h"
#include "base/os/system.h"
#include "base/reporter.h"
#include "base/text.h"
#include "commands/report/html.h"
#include "commands/report/report.h"
#include "render/anonymize.h"

namespace dyno {
namespace {

std::vector<std::string> own_names() {
  const std::string host = host_name();
  return {host,
          host.substr(0, host.find('.')),
          environment_variable("USER"),
          environment_variable("HOME"),
          std::filesystem::current_path().string(),
          login_name()};
}

void open_in_browser(const Path& file, Reporter& reporter) {
  const std::string chosen = environment_variable("BROWSER");
  const std::optional<Path> program = find_program(
      chosen.empty() ? (operating_system_name() == "linux" ? "xdg-open" : "open") : chosen);
  if (!program) {
    return reporter.warning("no browser was found. Set BROWSER, or open the file yourself.");
  }
  start_detached(*program, {file.string()});
}

void declare_sharing(Command& command, ReportFlags& flags) {
  command.flag("--open", flags.open, "Show the report in the browser");
}

}  // namespace

void declare_anonymize(Command& command, bool& anonymize) {
  command.flag("--anonymize", anonymize, "Leave out host names, user names and paths");
}

void FormatFlags::declare(Command& command, const std::string& other_formats) {
  command.flag("--json", json, "The same as --format json");
  command.option("--format", "FORMAT", name,
                 "table (default), json, jsonl, csv or md" + other_formats);
  declare_anonymize(command, anonymize);
}

Format FormatFlags::format() const {
  const Format chosen = parse_format(name.value_or(json ? "json" : "table"));
  if (json && chosen != Format::kJson) {
    throw UsageError("--json and --format ask for different formats. Give one of them.");
  }
  return chosen;
}

void FormatFlags::print(const Run& run, Reporter& reporter) const {
  const Format chosen = format();
  // The table and Markdown formats open with this warning themselves.
  if (const Disturbance busy = run.disturbance();
      busy && chosen != Format::kTable && chosen != Format::kMarkdown) {
    reporter.warning("the machine was busy: " + busy->message);
  }
  print_output(render_run(anonymize ? anonymized(run, own_names()) : run, chosen, output_style()),
               reporter);
}

void ReportFlags::declare_html(Command& command) {
  command.named_flag("--html", kDefaultReportFile, file,
                     "Also write an HTML report; =FILE names it");
  declare_sharing(command, *this);
}

void ReportFlags::declare_output(Command& command) {
  command.option("-o,--output", "FILE", file, "The report's file (default: in the data folder)");
  declare_sharing(command, *this);
}

std::string ReportFlags::write(std::vector<Run> runs, bool anonymize,
                               Invocation& invocation) const {
  const std::string name =
      fmt::format("{}-{}{}.html", runs.size() > 1 ? "report" : runs.at(0).command.name(),
                  runs.at(0).id, anonymize ? "-anonymous" : "");
  const std::string given = file.value_or(kDefaultReportFile);
  Path path = std::filesystem::absolute(given == kDefaultReportFile
                                            ? data_folder() / "reports" / name
                                            : expand_home(given.empty() ? "." : given));
  std::error_code ignored;
  if (std::filesystem::is_directory(path, ignored) || !path.has_filename()) path /= name;
  // This guards a model whose name `-o` took by mistake.
  if (std::filesystem::is_regular_file(path, ignored) &&
      std::filesystem::file_size(path, ignored) > 0 &&
      !to_lower(path.extension().string()).starts_with(".htm")) {
    throw Error("{} exists and is no HTML file, so it is left as it is. Give another name.",
                path.string());
  }
  write_file_atomically(path, render_html(gather_report(std::move(runs), invocation),
                                          anonymize ? std::optional(own_names()) : std::nullopt));
  if (open) open_in_browser(path, invocation.reporter());
  return path.lexically_normal().string();
}

bool ReportFlags::write_if_asked(const Run& run, bool anonymize, Invocation& invocation) const {
  if (!(file || open || anonymize) || run.results.empty()) return true;
  try {
    invocation.reporter().note("Report: " + write({run}, anonymize, invocation));
    return true;
  } catch (const std::runtime_error& failure) {
    invocation.reporter().error(fmt::format("{}\nWrite the report with: llm-dyno report {} -o FILE",
                                            failure.what(), run.id));
    return false;
  }
}

}  // namespace dyno
