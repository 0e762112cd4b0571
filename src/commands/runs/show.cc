#include "commands/commands.h"
#include "store/result_store.h"

namespace dyno {
namespace {

struct ShowFlags {
  std::string run;
  FormatFlags output;
};

}  // namespace

void add_show_command(Command& root) {
  const auto flags = std::make_shared<ShowFlags>();
  Command command = root.add_command("show", "Print a stored run", "show last --format md");
  command.require("RUN", flags->run, "A run's id, the start of one, or 'last'");
  flags->output.declare(command);
  command.on_run([flags](const auto& /*arguments*/) {
    flags->output.print(ResultStore(ResultStore::default_path()).load(flags->run));
    return kDone;
  });
}

}  // namespace dyno
