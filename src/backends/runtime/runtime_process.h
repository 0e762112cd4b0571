#pragma once

#include <functional>

#include "base/error.h"
#include "base/os/child_process.h"
#include "protocol/manifest.h"
#include "protocol/messages.h"

namespace dyno {

// A runtime, and what to start it on.
struct Runtime {
  Runtime(Manifest own, std::string device_name = "", Path libraries = {})
      : manifest(std::move(own)),
        device(std::move(device_name)),
        library_folder(std::move(libraries)) {}

  Manifest manifest;
  std::string device;   // Unless it is empty, this is the runtime's argument.
  Path library_folder;  // This holds the llama.cpp that it is to load, if any.
};

// A running runtime. A failure that it reports, a crash and a missed deadline all become
// exceptions, with the end of its standard error.
class RuntimeProcess {
 public:
  // Verifies the runtime's files, starts it and waits for its greeting.
  RuntimeProcess(const Runtime& runtime, const Deadline& deadline);

  void send(const protocol::Message& request) { process_.send_line(protocol::encode(request)); }
  protocol::Message receive(const Deadline& deadline);

  template <class Answer>
  Answer expect(const protocol::Message& message) const {
    if (const auto* answer = std::get_if<Answer>(&message)) return *answer;
    throw Error("{}", process_.explain("the runtime sent a message out of turn"));
  }

  template <class Answer>
  Answer ask(const protocol::Message& request, const Deadline& deadline) {
    send(request);
    return expect<Answer>(receive(deadline));
  }

  // Streams generated text, and throws Timeout if no piece comes for `silence_seconds`.
  protocol::Generated generate(const protocol::Generate& request,
                               const std::function<void(const std::string&)>& on_text,
                               double silence_seconds);

  // Adds the end of the runtime's standard error to `problem`.
  std::string explain(std::string_view problem) const { return process_.explain(problem); }

  // Closes the runtime's input, and throws unless it then exits successfully.
  ProcessExit finish(const Deadline& deadline);

 private:
  ChildProcess process_;
};

}  // namespace dyno
