#pragma once

#include "backends/backend.h"

namespace dyno {

// The user's own llama-bench, of any age or fork. `command` may hold a launcher and flags.
std::unique_ptr<Backend> make_llama_bench_backend(const std::string& command,
                                                  bool with_plugin = false);

}  // namespace dyno
