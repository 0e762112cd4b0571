#include "backends/spec.h"

#include <algorithm>

#include "backends/registry.h"
#include "base/error.h"
#include "base/text.h"

namespace dyno {
namespace {

constexpr size_t kLongestLabel = 64;
constexpr Key<std::string> kBackendDevice{"backend_device"};

bool is_ascii_alphanumeric(char letter) {
  return (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z') ||
         (letter >= '0' && letter <= '9');
}

bool is_valid_label(std::string_view label) {
  return !label.empty() && label.size() <= kLongestLabel && is_ascii_alphanumeric(label.front()) &&
         std::all_of(label.begin(), label.end(), [](char letter) {
           return is_ascii_alphanumeric(letter) ||
                  std::string_view("._+-").find(letter) != std::string_view::npos;
         });
}

// Only the first '=' can end a label, so a ":=" inside a command or a URL is left alone.
std::string take_label(std::string_view& text) {
  const size_t equals = text.find('=');
  if (equals == std::string_view::npos || equals == 0 || text[equals - 1] != ':') return "";
  const std::string_view label = trim(text.substr(0, equals - 1));
  if (!is_valid_label(label)) {
    throw UsageError(
        "'{}' cannot label a backend. Before ':=', give up to {} letters, digits and . _ + -, "
        "starting with a letter or digit, as in master:=llama-bench=PATH.",
        label, kLongestLabel);
  }
  text.remove_prefix(equals + 1);
  if (trim(text).empty()) {
    throw UsageError("the label '{0}' needs a backend after its ':=', as in {0}:=cpu.", label);
  }
  return std::string(label);
}

BackendSpec split_spec(std::string_view text) {
  BackendSpec spec;
  spec.label = take_label(text);
  const size_t equals = text.find('=');
  if (equals != std::string_view::npos) spec.value = text.substr(equals + 1);
  const std::string_view head = trim(text.substr(0, equals));
  const size_t colon = head.find(':');
  spec.kind = to_lower(head.substr(0, colon));
  if (colon != std::string_view::npos) spec.device = head.substr(colon + 1);
  return spec;
}

// A label that is repeated in a run is numbered, as in "llama:cpu-2".
std::string device_in_label(const Result& result) {
  if (!result.label.starts_with(result.backend + ":")) return "";
  std::string device = result.label.substr(result.backend.size() + 1);
  const size_t dash = device.rfind('-');
  if (dash != std::string::npos && parse_integer(device.substr(dash + 1))) device.erase(dash);
  return device;
}

}  // namespace

std::optional<BackendSpec> BackendSpec::parse_if_known(std::string_view text) {
  BackendSpec spec = split_spec(text);
  const BackendKind* kind = find_backend_kind(spec.kind);
  if (kind == nullptr) return std::nullopt;
  if (!spec.device.empty() && !kind->takes_device) {
    throw UsageError("--backend {} takes no device. Write it as {}.", spec.kind, kind->syntax);
  }
  if (spec.value && !kind->value_key && kind->takes_device) {
    throw UsageError("--backend {0} takes no '='. Name a device as in {0}:1.", spec.kind);
  }
  if (spec.value && !kind->value_key) {
    throw UsageError("--backend {} takes no '='. Write it as {}.", spec.kind, kind->syntax);
  }
  if (kind->check != nullptr) kind->check(spec);
  return spec;
}

BackendSpec BackendSpec::parse(std::string_view text) {
  if (std::optional<BackendSpec> spec = parse_if_known(text)) return std::move(*spec);
  throw UsageError("there is no backend '{}'. Use {}.", split_spec(text).kind, backend_syntax());
}

BackendSpec BackendSpec::of(const Result& result) {
  BackendSpec spec{result.backend};
  const BackendKind* kind = find_backend_kind(spec.kind);
  if (kind == nullptr) return spec;
  if (kind->takes_device) {
    spec.device = result.settings.has(kBackendDevice) ? result.settings.text(kBackendDevice)
                                                      : device_in_label(result);
  }
  if (kind->value_key) {
    std::string value = result.settings.text(*kind->value_key);
    if (!value.empty() && value != spec.kind) spec.value = std::move(value);
  }
  return spec;
}

BackendSpec BackendSpec::own_cpu_engine() {
  return {"cpu"};
}

BackendSpec BackendSpec::installed_llama_bench() {
  return {"llama-bench"};
}

Capabilities BackendSpec::capabilities() const {
  const BackendKind* known = find_backend_kind(kind);
  Capabilities capabilities = known != nullptr ? known->capabilities : Capabilities{};
  if (capabilities.can_offload() && equal_ignoring_case(device, "cpu")) {
    capabilities.devices = Devices::kCpuOnly;
  }
  return capabilities;
}

std::string BackendSpec::name() const {
  if (!label.empty()) return label;
  return device.empty() ? kind : kind + ":" + device;
}

std::string BackendSpec::text() const {
  return kind + (device.empty() ? "" : ":" + device) + (value ? "=" + *value : "");
}

Properties BackendSpec::identifying_settings() const {
  Properties settings;
  if (!label.empty() && !device.empty()) settings.set(kBackendDevice, device);
  return settings;
}

}  // namespace dyno
