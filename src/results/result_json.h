#pragma once

#include <functional>

#include "base/json.h"
#include "results/run.h"

// This is the JSON format of docs/results.md. Keys may be added to it, but none may change.
namespace dyno {

inline constexpr int kResultSchema = 1;

Json properties_to_json(const Properties& properties);
// Takes the numbers, booleans and strings of an object, and leaves out anything nested.
Properties properties_from_json(const Json& object);

void to_json(Json& json, const Result& result);
void from_json(const Json& json, Result& result);

// These convert a run without its results. to_json also leaves out the findings.
void to_json(Json& json, const Run& run);
void from_json(const Json& json, Run& run);

// Gives the run with its findings: comparisons, targets, advice and assumptions. from_json reads
// those too.
Json run_with_findings(const Run& run);

// Gives all of the run's result rows as an array.
Json result_rows_to_json(const Run& run);

// Gives what --json prints: {"schema": ..., "run": ..., "results": [...]}, and then any findings.
Json run_document(const Run& run);

// Throws for a document from a newer llm-dyno. The message calls the document `source`.
void require_known_schema(const Json& document, std::string_view source);

// JSON Lines and CSV have only rows, so this gives each row with the comparison and the targets
// that judge it.
void for_each_row(const Run& run, const std::function<void(const Json&)>& take);

}  // namespace dyno
