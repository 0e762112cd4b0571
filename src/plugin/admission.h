#pragma once

#include <string>

#include "plugin/executor.h"

// Decides whether the plug-in should run in this process, and finds the threads that it runs on.
namespace dyno::plugin {

struct GgmlBuild {
  std::string version;
  std::string commit;  // This is empty or "unknown" if the commit is not known.
};

GgmlBuild running_ggml();

// Explains why a plug-in compiled for one ggml cannot run with the other. Returns an empty string
// if it can.
std::string mismatch_between(const GgmlBuild& compiled, const GgmlBuild& running);
// Returns true if the builds match, and either both or neither know their commit.
bool is_same_build(const GgmlBuild& compiled, const GgmlBuild& running);

// Throws Unavailable, with the reason, if the plug-in would not help in this process. ggml's own
// backends must already be loaded.
PluginContext make_plugin_context();

// Searches the other plug-ins that `llm-dyno exec` lists for the first whose function `fits_symbol`
// returns true. Returns that plug-in's `wanted_symbol`, or null if none fits.
void* find_in_other_plugin(const char* fits_symbol, const char* wanted_symbol);

// Prints one line on standard error, under the plug-in's name.
void say(std::string_view text);

}  // namespace dyno::plugin
