#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "backends/capabilities.h"
#include "results/result.h"

namespace dyno {

// A parsed value of --backend: [NAME:=]kind[:device][=value].
struct BackendSpec {
  std::string kind;
  std::string device{};
  std::optional<std::string> value{};  // This is a command, a folder or a URL, by the kind.
  std::string label{};                 // This is the user's NAME, or empty.

  // Throws UsageError for a bad label, an unknown kind, or a part that the kind does not take.
  static BackendSpec parse(std::string_view text);
  // Like parse(), but gives nothing for a kind that is not registered.
  static std::optional<BackendSpec> parse_if_known(std::string_view text);
  // Rebuilds the spec that would give a stored result again, without its label. The kind may be
  // one that this release does not know.
  static BackendSpec of(const Result& result);
  // Our engine on the CPU, which every build has.
  static BackendSpec own_cpu_engine();
  // The llama-bench on PATH, which runs any model on any device.
  static BackendSpec installed_llama_bench();

  // A kind that is not registered has the default capabilities.
  Capabilities capabilities() const;
  // The label of its results: the user's NAME, or else kind[:device].
  std::string name() const;
  // The value of --backend that gives this spec, without the label.
  std::string text() const;
  // What a result must hold in its settings, beside the backend's own, for of() to find the device
  // when the label does not show it.
  Properties identifying_settings() const;

  bool operator==(const BackendSpec&) const = default;
};

inline Capabilities capabilities_of(const Result& result) {
  return BackendSpec::of(result).capabilities();
}

}  // namespace dyno
