#pragma once

#include "backends/backend.h"
#include "backends/runtime/runtime_process.h"

namespace dyno {

// Parses a value of --backend, and gives nothing if its kind has no runtime. Throws UsageError.
std::optional<BackendSpec> parse_runtime_spec(std::string_view text);

// Finds the best installed runtime for a spec whose kind has one. Throws Unavailable.
Runtime find_runtime(const BackendSpec& spec);

std::unique_ptr<Backend> make_runtime_backend(const BackendSpec& spec);

// Makes a backend of one particular runtime, such as a saved baseline.
std::unique_ptr<Backend> make_runtime_backend(const Manifest& manifest);

}  // namespace dyno
