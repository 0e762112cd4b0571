#pragma once

#include "backends/engine_settings.h"
#include "model/library/model_source.h"
#include "results/advice.h"

// A recipe says what to type or save in order to serve a model with the settings that a search
// chose.
namespace dyno {

// `tried_context` is the context size that the settings leave room for. It is given only if they
// split the model between devices; otherwise the model keeps its own context size.
std::vector<Advice> llama_server_recipe(const ModelSource& source, const EngineSettings& settings,
                                        std::optional<int> tried_context);
std::vector<Advice> ollama_recipe(const ModelSource& source, const EngineSettings& settings,
                                  std::optional<int> tried_context);

}  // namespace dyno
