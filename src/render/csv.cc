#include "render/csv.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "base/text.h"
#include "results/result_json.h"

namespace dyno {
namespace {

// The columns are keys of a JSON row. Add new ones at the end, so that none changes its position.
constexpr const char* kColumns[] = {
    "id",       "kind",    "backend",  "label",   "device",     "model",   "test",  "depth",
    "basis",    "status",  "reason",   "unit",    "value",      "low",     "high",  "ceiling",
    "settings", "samples", "warnings", "metrics", "comparison", "targets", "source"};

std::string field(const Json& value) {
  if (value.is_null()) return "";
  if (value.is_number()) return to_text(value);
  std::string text = value.is_string() ? value.get<std::string>() : to_text(value);
  if (text.find_first_of("=+-@\t\r") == 0) text.insert(0, "'");
  if (text.find_first_of(",;\"\r\n\t") == std::string::npos) return text;
  return '"' + replace_all(text, "\"", "\"\"") + '"';
}

}  // namespace

std::string render_csv(const Run& run) {
  std::string text = join({std::begin(kColumns), std::end(kColumns)}, ",") + "\n";
  for_each_row(run, [&](const Json& record) {
    std::vector<std::string> fields;
    for (const char* key : kColumns) fields.push_back(field(record.value(key, Json())));
    text += join(fields, ",") + "\n";
  });
  return text;
}

}  // namespace dyno
