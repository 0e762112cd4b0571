#pragma once

#include "base/os/files.h"
#include "results/device_figures.h"

// Reads and writes mesh-llm's benchmark-fingerprint.json.
namespace dyno {

// Every device must have a bandwidth.
std::string write_mesh_llm(const std::vector<DeviceFigures>& devices);

// Returns the devices as the file gives them, with the basis "imported". Errors name `source`.
std::vector<DeviceFigures> parse_mesh_llm(std::string_view text, const std::string& source);

}  // namespace dyno
