#pragma once

#include "backends/engine_settings.h"
#include "model/library/model_source.h"
#include "results/result.h"

// What to type or save in order to serve a model with the settings that a search chose.
namespace dyno {

// `tried_context` is the context that the settings leave room for. It is stated only where they
// divide the model between devices, and otherwise the model keeps its own.
std::vector<Advice> llama_server_recipe(const ModelSource& source, const EngineSettings& settings,
                                        std::optional<int> tried_context);
std::vector<Advice> ollama_recipe(const ModelSource& source, const EngineSettings& settings,
                                  std::optional<int> tried_context);

}  // namespace dyno
