#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/os/files.h"
#include "base/reporter.h"

// The host's side of the ggml plug-in.
namespace dyno {

// What a backend keeps until it is prepared, and can call plugins_for().
struct PluginRequest {
  Path source;
  Reporter* reporter;
};

// Gives the verified plug-ins for the llama.cpp program that `command` runs, and compiles them if
// need be. There are several only if the command hides its program, as a script does. `source` is
// the folder that the user named, or empty. Throws Unavailable, with what to get, if there is none.
std::vector<Path> plugins_for(const std::vector<std::string>& command, const Path& source,
                              Reporter& reporter);

// Gives the variables that make a llama.cpp program load one of `plugins`. An empty `profiles`
// means heuristic plans.
std::map<std::string, std::string> plugin_variables(const std::vector<Path>& plugins,
                                                    const Path& profiles);

}  // namespace dyno
