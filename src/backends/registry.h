#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "backends/backend.h"
#include "backends/spec.h"
#include "base/reporter.h"

// The kinds of backend. A new kind is one source file, with a class derived from Backend and a
// BackendRegistration at namespace scope. No other file has to name it.
namespace dyno {

struct BackendKind {
  std::string name;
  // How the help and usage errors show it, as in "llama[:DEVICE][=FOLDER]".
  std::string syntax;
  bool takes_device = false;
  // The setting under which Backend::settings() stores the value after the '='. Without one, the
  // kind takes no value.
  std::optional<Key<std::string>> value_key{};
  Capabilities capabilities{};
  // Throws UsageError for a spec that is wrong in some other way. It may be null.
  void (*check)(const BackendSpec& spec) = nullptr;
  // Throws UsageError.
  std::unique_ptr<Backend> (*make)(const BackendSpec& spec,
                                   const BackendContext& context) = nullptr;
  // Finds what is installed or running here. If it is null, the kind runs only when it is named.
  std::vector<BackendSpec> (*discover)() = nullptr;
  // Makes a server of our own, whose settings may be changed. It may be null.
  std::unique_ptr<Backend> (*make_private)(const BackendSpec& spec, Reporter& reporter) = nullptr;
};

// Constructing one adds a kind for the life of the program.
struct BackendRegistration {
  explicit BackendRegistration(BackendKind kind);
};

// Gives null for a name that is not registered.
const BackendKind* find_backend_kind(std::string_view name);

// Lists the syntax of every kind, as in "cpu, cuda[:DEVICE] or openai=URL".
std::string backend_syntax();

// Throws UsageError.
std::unique_ptr<Backend> make_backend(const BackendSpec& spec, Reporter& reporter,
                                      bool named = true);

// Like make_backend(), but a server that is named without a URL is a private one, if its kind can
// start one.
std::unique_ptr<Backend> make_tunable_backend(const BackendSpec& spec, Reporter& reporter);

// Finds our engine, llama-bench, and whatever else is installed or running here.
std::vector<BackendSpec> discover_backends();

}  // namespace dyno
