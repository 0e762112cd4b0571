#include "commands/import/import.h"

#include <algorithm>

#include "base/error.h"
#include "base/os/interrupt.h"
#include "base/os/terminal.h"
#include "base/reporter.h"
#include "commands/commands.h"
#include "commands/common/run_pages.h"
#include "measure/invocation.h"
#include "measure/run_recorder.h"
#include "results/run.h"
#include "store/result_store.h"

namespace dyno {
namespace {

struct ImportFlags {
  std::vector<std::string> paths;
  FormatFlags output;
};

ExitCode run_import(const ImportFlags& flags, Invocation& invocation) {
  flags.output.format();
  if (flags.paths.empty() && is_terminal(StandardStream::kInput)) {
    throw UsageError("'import' needs files or folders, or - to read what you paste.");
  }
  // The results are stored in one transaction, so an import is kept whole or not at all.
  end_at_first_interrupt();
  Importer importer(invocation.reporter());
  for (const std::string& path :
       flags.paths.empty() ? std::vector<std::string>{"-"} : flags.paths) {
    importer.add(path);
  }
  if (!importer.results.empty()) {
    Run run = start_run(RunCommand::kImport, invocation.arguments(),
                        {});  // The results come from other machines.
    run.complete = true;
    run.results = std::move(importer.results);
    const size_t added = invocation.store().add_imported(run, importer.fingerprints);
    flags.output.print(run, invocation.reporter());
    std::string note =
        fmt::format("Read {} from {}: ", counted(std::to_string(run.results.size()), "result"),
                    counted(std::to_string(importer.files), "file"));
    note += added == 0
                ? "all were imported before."
                : fmt::format("{} new. See those again with: llm-dyno show {}", added, run.id);
    invocation.reporter().note(note);
  }
  if (!importer.passed_over.empty()) {
    invocation.reporter().note(
        fmt::format("Passed over {} with no benchmark's output, such as {}.",
                    counted(std::to_string(importer.passed_over.size()), "file"),
                    importer.passed_over.front().string()));
  }
  for (const std::string& error : importer.errors) invocation.reporter().error(error);
  return importer.errors.empty() ? kDone : kFailed;
}

}  // namespace

void add_import_command(Command& root) {
  const auto flags = std::make_shared<ImportFlags>();
  Command command = root.add_command("import", "Store the results in other tools' logs and tables",
                                     "import results/ pasted-table.md");
  command.allow_many("PATH", flags->paths, "Files, folders, or - for standard input");
  flags->output.declare(command);
  command.on_run([flags](Invocation& invocation) { return run_import(*flags, invocation); });
}

}  // namespace dyno
