#include "commands/commands.h"
#include "measure/invocation.h"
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
  command.on_run([flags](Invocation& invocation) {
    flags->output.print(invocation.store().load(flags->run), invocation.reporter());
    return kDone;
  });
}

}  // namespace dyno
