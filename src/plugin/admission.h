#pragma once

#include <string>

#include "plugin/executor.h"

// Whether the plug-in should run in this process, and on whose threads.
namespace dyno::plugin {

struct GgmlBuild {
  std::string version;
  std::string commit;  // Empty or "unknown" where it is not known.
};

GgmlBuild running_ggml();

// Why a plug-in that was compiled for one cannot be used with the other; empty if it can.
std::string mismatch_between(const GgmlBuild& compiled, const GgmlBuild& running);
// Whether they match, and either both or neither know their commit.
bool is_same_build(const GgmlBuild& compiled, const GgmlBuild& running);

// Throws Unavailable, with the reason, where the plug-in would not help. ggml's own backends must
// be loaded.
PluginContext make_plugin_context();

// Of the other plug-ins that `llm-dyno exec` names, the first for which `fits_symbol` says yes: its
// `wanted_symbol`. Null if there is none.
void* find_in_other_plugin(const char* fits_symbol, const char* wanted_symbol);

// On standard error.
void say(std::string_view text);

}  // namespace dyno::plugin
