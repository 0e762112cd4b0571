#include "formats/run_document.h"

#include <nlohmann/json.hpp>

#include "formats/printed_json.h"
#include "results/result_json.h"

namespace dyno {
namespace {

// A document is an object whose first key is "schema". Going by that key, and not by matching every
// brace, keeps a stray brace in an earlier log line from hiding it.
std::string_view first_run_document(std::string_view text) {
  constexpr std::string_view kFirstKey = "\"schema\"";
  for (size_t key = text.find(kFirstKey); key != std::string_view::npos;
       key = text.find(kFirstKey, key + 1)) {
    const size_t brace = text.substr(0, key).find_last_not_of(" \t\r\n");
    if (brace == std::string_view::npos || text[brace] != '{') continue;
    return json_documents(text.substr(brace)).front();
  }
  return {};
}

}  // namespace

std::vector<Result> results_in_run_document(std::string_view text, std::string_view source) {
  const Json document = parse_json(first_run_document(text));
  if (!document.contains("results")) return {};
  try {
    require_known_schema(document, source);
    return document.at("results").get<std::vector<Result>>();
  } catch (const Json::exception&) {
    return {};
  }
}

}  // namespace dyno
