#include "backends/runtime_process.h"

#include "base/environment.h"
#include "base/system.h"

namespace dyno {
namespace {

ProcessCommand verified_command(const Manifest& manifest) {
  ProcessCommand command{.words = {verify_runtime(manifest).string()}};
  if (const Path libraries = std::filesystem::canonical(manifest.folder) / "lib";
      std::filesystem::exists(libraries)) {
    // An empty entry would stand for the working folder.
    const std::string inherited = environment_variable(library_path_variable());
    command.variables[library_path_variable()] =
        libraries.string() + (inherited.empty() ? "" : ":" + inherited);
  }
  return command;
}

}  // namespace

RuntimeProcess::RuntimeProcess(const Manifest& manifest, const Deadline& deadline)
    : process_(verified_command(manifest)) {
  if (const int version = expect<protocol::Hello>(receive(deadline)).protocol;
      version != manifest.protocol) {
    throw Error(
        "the runtime in {} speaks protocol {} and its manifest says {}. Build or install it again.",
        manifest.folder.string(), version, manifest.protocol);
  }
}

protocol::Message RuntimeProcess::receive(const Deadline& deadline) {
  const std::optional<std::string> line = process_.read_line(deadline);
  if (!line) {
    const std::string ending = process_.wait(deadline).describe();
    throw Error("{}", process_.explain(fmt::format("the runtime {} before it answered", ending)));
  }
  protocol::Message message;
  try {
    message = protocol::decode(*line);
  } catch (const Error& failure) {
    throw Error(
        "{}", process_.explain(fmt::format("the runtime broke the protocol: {}", failure.what())));
  }
  if (const auto* failure = std::get_if<protocol::Failure>(&message)) {
    if (parse_status(failure->status) == Status::kUnavailable) {
      throw Unavailable("{}", failure->reason);
    }
    throw Error("{}", process_.explain(failure->reason));
  }
  return message;
}

ProcessExit RuntimeProcess::finish(const Deadline& deadline) {
  const ProcessExit exit = process_.wait(deadline);
  if (!exit.succeeded()) throw Error("{}", process_.explain("the runtime " + exit.describe()));
  return exit;
}

}  // namespace dyno
