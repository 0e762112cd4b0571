#include "backends/registry.h"

#include <map>

#include "base/error.h"
#include "base/reporter.h"
#include "base/text.h"

namespace dyno {
namespace {

// The kinds are ordered by name, so nothing depends on the order in which files register them.
std::map<std::string, BackendKind, std::less<>>& registered_kinds() {
  static std::map<std::string, BackendKind, std::less<>> kinds;
  return kinds;
}

const BackendKind& require_kind(const BackendSpec& spec) {
  if (const BackendKind* kind = find_backend_kind(spec.kind)) return *kind;
  throw UsageError("there is no backend '{}'. Use {}.", spec.kind, backend_syntax());
}

}  // namespace

BackendRegistration::BackendRegistration(BackendKind kind) {
  const std::string name = kind.name;
  registered_kinds().emplace(name, std::move(kind));
}

const BackendKind* find_backend_kind(std::string_view name) {
  const auto found = registered_kinds().find(name);
  return found == registered_kinds().end() ? nullptr : &found->second;
}

std::string backend_syntax() {
  std::vector<std::string> forms;
  for (const auto& [name, kind] : registered_kinds()) forms.push_back(kind.syntax);
  return join({forms.begin(), forms.end() - 1}, ", ") + " or " + forms.back();
}

std::unique_ptr<Backend> make_backend(const BackendSpec& spec, Reporter& reporter, bool named) {
  return require_kind(spec).make(spec, {named, reporter});
}

std::unique_ptr<Backend> make_tunable_backend(const BackendSpec& spec, Reporter& reporter) {
  const BackendKind& kind = require_kind(spec);
  if (kind.make_private != nullptr && !spec.value) return kind.make_private(spec, reporter);
  return kind.make(spec, {.named = true, .reporter = reporter});
}

std::vector<BackendSpec> discover_backends() {
  std::vector<BackendSpec> found;
  for (const auto& [name, kind] : registered_kinds()) {
    if (kind.discover == nullptr) continue;
    for (BackendSpec& spec : kind.discover()) found.push_back(std::move(spec));
  }
  return found;
}

}  // namespace dyno
