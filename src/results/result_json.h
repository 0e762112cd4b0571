#pragma once

#include <functional>

#include "base/json.h"
#include "results/result.h"

// The result format. Keys may be added; none may change.
namespace dyno {

inline constexpr int kResultSchema = 1;

Json properties_to_json(const Properties& properties);
// Takes the numbers, flags and text of an object, and leaves out anything nested.
Properties properties_from_json(const Json& object);

void to_json(Json& json, const Result& result);
void from_json(const Json& json, Result& result);

// The run without its results.
void to_json(Json& json, const Run& run);
void from_json(const Json& json, Run& run);

// The same with its comparisons and targets, which from_json reads too.
Json run_with_findings(const Run& run);

// {"schema": ..., "run": ..., "results": [...]}, then any comparisons and targets.
Json run_document(const Run& run);

// Throws for a document from a newer llm-dyno. `source` names it.
void require_known_schema(const Json& document, std::string_view source);

// For formats that have only rows: each result, with the comparison and the targets that judge it.
void for_each_row(const Run& run, const std::function<void(const Json&)>& take);

}  // namespace dyno
