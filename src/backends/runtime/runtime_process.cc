#include "backends/runtime/runtime_process.h"

#include "base/os/environment.h"
#include "base/os/system.h"
#include "base/text.h"

namespace dyno {
namespace {

ProcessCommand verified_command(const Runtime& runtime) {
  ProcessCommand command{.words = {verify_runtime(runtime.manifest).string()}};
  if (!runtime.device.empty()) command.words.push_back(runtime.device);
  if (runtime.library_folder.string().find_first_of(":;$") != std::string::npos) {
    throw Unavailable("{} holds ':', ';' or '$', which a library path cannot. Rename it.",
                      runtime.library_folder.string());
  }
  const Path own = std::filesystem::canonical(runtime.manifest.folder) / "lib";
  std::vector<std::string> folders{std::filesystem::exists(own) ? own.string() : "",
                                   runtime.library_folder.string(),
                                   environment_variable(library_path_variable())};
  std::erase(folders, "");  // An empty entry would stand for the working folder.
  if (!folders.empty()) command.variables[library_path_variable()] = join(folders, ":");
  return command;
}

}  // namespace

RuntimeProcess::RuntimeProcess(const Runtime& runtime, const Deadline& deadline)
    : process_(verified_command(runtime)) {
  const Manifest& manifest = runtime.manifest;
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
    const ProcessExit ending = process_.wait(deadline);
    const std::string reason =
        process_.explain(fmt::format("the runtime {} before it answered", ending.describe()));
    if (reason.find("error while loading shared libraries") != std::string::npos ||
        reason.find("Library not loaded:") != std::string::npos) {
      throw Unavailable("{}\nInstall that library, or add its folder to {}.", reason,
                        library_path_variable());
    }
    throw Error("{}", reason);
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

protocol::Generated RuntimeProcess::generate(const protocol::Generate& request,
                                             const std::function<void(const std::string&)>& on_text,
                                             double silence_seconds) {
  send(request);
  while (true) {
    const protocol::Message message = receive(Deadline(silence_seconds));
    const auto* piece = std::get_if<protocol::Text>(&message);
    if (piece == nullptr) return expect<protocol::Generated>(message);
    on_text(piece->text);
  }
}

ProcessExit RuntimeProcess::finish(const Deadline& deadline) {
  const ProcessExit exit = process_.wait(deadline);
  if (!exit.succeeded()) throw Error("{}", process_.explain("the runtime " + exit.describe()));
  return exit;
}

}  // namespace dyno
