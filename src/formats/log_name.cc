#include "formats/log_name.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"
#include "formats/bench_columns.h"

namespace dyno {
namespace {

constexpr std::string_view kPartSeparator = "__";
constexpr std::string_view kDepthPrefix = "longctx";

}  // namespace

std::string LogName::text() const {
  std::vector<std::string> all{model, environment};
  if (depth > 0) all.push_back(fmt::format("{}{}", kDepthPrefix, depth));
  all.insert(all.end(), parts.begin(), parts.end());
  if (uses_rpc) all.emplace_back("rpc");
  return join(all, kPartSeparator) + ".log";
}

void LogName::apply(Result& result) const {
  result.model = model_name_of_file(model);
  result.label = environment;
  if (result.test == FixedTest::kRun) result.depth = depth;
  if (!parts.empty()) result.settings.set(setting_key::kVariant, join(parts, " "));
  for (const std::string& part : parts) {
    const size_t dash = part.find('-');
    const size_t end = dash != std::string::npos ? dash : part.find_last_not_of("0123456789") + 1;
    if (end == 0 || end == part.size()) continue;
    const std::string name = column_name(part.substr(0, end));
    result.settings.emplace(
        name, setting_value(name, part.substr(end + (dash != std::string::npos ? 1 : 0))));
  }
}

std::optional<LogName> parse_log_name(std::string_view file_name) {
  std::string_view rest = file_name.substr(0, file_name.rfind('.'));
  std::vector<std::string> fields;
  for (size_t end = 0; end != std::string_view::npos;) {
    end = rest.find(kPartSeparator);
    fields.emplace_back(rest.substr(0, end));
    if (end != std::string_view::npos) rest.remove_prefix(end + kPartSeparator.size());
  }
  if (fields.size() < 2 || fields[0].empty() || fields[1].empty()) return std::nullopt;
  LogName name{fields[0], fields[1]};
  for (size_t index = 2; index < fields.size(); ++index) {
    const std::string& field = fields[index];
    if (const auto depth = field.starts_with(kDepthPrefix)
                               ? parse_integer(field.substr(kDepthPrefix.size()))
                               : std::nullopt) {
      name.depth = *depth;
    } else if (field == "rpc") {
      name.uses_rpc = true;
    } else {
      name.parts.push_back(field);
    }
  }
  return name;
}

std::string why_rpc_did_no_work(const Result& row, int servers) {
  const auto setting = [&](const char* name) { return property_text(row.settings, name); };
  const auto lacks_rpc = [&](const char* name) {
    return !setting(name).empty() && setting(name).find("RPC") == std::string::npos;
  };
  if (lacks_rpc("backends")) return fmt::format("its backends were {}", setting("backends"));
  if (setting("n_gpu_layers") == "0") return "no layer was offloaded, and a worker counts as a GPU";
  if (setting("devices") != "auto" && lacks_rpc("devices")) {
    return fmt::format("its devices were {}", setting("devices"));
  }
  // The RPC servers come first in a tensor split. A split of all zeros is the default.
  const std::string split_text = setting("tensor_split");
  const std::vector<std::string_view> shares = split(split_text, '/');
  const auto first_used = std::find_if(shares.begin(), shares.end(), [](std::string_view share) {
    return share.find_first_of("123456789") != std::string_view::npos;
  });
  const bool has_own_order = setting("devices").find("RPC") != std::string::npos;
  if (first_used != shares.end() && first_used - shares.begin() >= servers && !has_own_order) {
    return fmt::format("the split {} gave the workers nothing", split_text);
  }
  return "";
}

}  // namespace dyno
