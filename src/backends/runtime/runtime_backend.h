#pragma once

#include "backends/backend.h"
#include "backends/runtime/runtime_process.h"

namespace dyno {

// Whether a kind of backend is our own engine, which has plans and can be profiled.
inline bool is_our_engine(std::string_view kind) {
  return kind == "cpu" || kind == "cuda";
}

// cpu, cuda[:DEVICE] or llama[:DEVICE][=FOLDER].
struct RuntimeChoice {
  std::string kind;
  std::string device{};
  std::string folder{};

  std::string label() const { return device.empty() ? kind : kind + ":" + device; }
  // The best installed runtime for it. Throws Unavailable.
  Runtime find() const;
};

// Nothing when the value of --backend names no runtime.
std::optional<RuntimeChoice> parse_runtime_choice(std::string_view specification);

// Parses a value of --backend, and gives nothing if its kind has no runtime. Throws UsageError.
std::optional<BackendSpec> parse_runtime_spec(std::string_view text);

// Finds the best installed runtime for a spec whose kind has one. Throws Unavailable.
Runtime find_runtime(const BackendSpec& spec);

std::unique_ptr<Backend> make_runtime_backend(const BackendSpec& spec);

// The backend that runs this very runtime.
std::unique_ptr<Backend> make_runtime_backend(const Manifest& manifest);

}  // namespace dyno
