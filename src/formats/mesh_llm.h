#pragma once

#include "base/os/files.h"
#include "results/device_figures.h"

// mesh-llm's benchmark-fingerprint.json.
namespace dyno {

// Every device must have a bandwidth.
std::string write_mesh_llm(const std::vector<DeviceFigures>& devices);

// As the file has them, with the basis "imported". Errors name `source`.
std::vector<DeviceFigures> parse_mesh_llm(std::string_view text, const std::string& source);

}  // namespace dyno
