#include <algorithm>
#include <map>
#include <span>

#include "base/error.h"
#include "base/text.h"
#include "commands/kernels/targets.h"
#include "formats/toml_file.h"

namespace dyno {
namespace {

// Each unit is given in microseconds. The micro sign and the Greek mu look alike, and keyboards
// give either.
constexpr std::pair<std::string_view, double> kTimeUnits[] = {
    {"ns", 1e-3}, {"us", 1}, {"\u00b5s", 1}, {"\u03bcs", 1}, {"ms", 1e3}, {"s", 1e6}};
constexpr std::pair<std::string_view, double> kSpeedUnits[] = {
    {"tok/s", 1}, {"t/s", 1}, {"tokens/s", 1}};

class TargetsReader {
 public:
  TargetsReader(std::string_view text, const std::string& source) : file_(text, source) {}

  std::vector<Target> read() const {
    const Fields top = file_.fields_of(file_.top(), {"origin", "target"});
    if (!top.contains("target")) {
      throw UsageError("{} has no targets. Start each with a line [[target]].", file_.source());
    }
    const std::string origin = top.contains("origin") ? text_of(*top.at("origin")) : "";
    const toml::node& entries = *top.at("target");
    if (entries.is_table()) return {read_target(*entries.as_table(), origin)};
    if (!entries.is_array_of_tables()) {
      file_.refuse(entries, "start each target with a line [[target]].");
    }
    std::vector<Target> targets;
    for (const toml::node& entry : *entries.as_array()) {
      targets.push_back(read_target(*entry.as_table(), origin));
    }
    return targets;
  }

 private:
  using Fields = TomlFile::Fields;

  std::string text_of(const toml::node& value) const {
    if (!value.is_string()) {
      file_.refuse(value,
                   "this value must be text in quotes, with its unit if it is a limit: \"2 ms\".");
    }
    return std::string(trim(value.as_string()->get()));
  }

  double limit_of(const toml::node& value, bool is_speed) const {
    const std::string text = text_of(value);
    std::string_view rest = text;
    const double number = take_number(rest).value_or(0);
    std::string unit = to_lower(trim(rest));
    for (const std::string_view space : {"\u00a0", "\u202f"}) {
      if (unit.starts_with(space)) unit.erase(0, space.size());
    }
    using Units = std::span<const std::pair<std::string_view, double>>;
    for (const auto& [name, factor] : is_speed ? Units(kSpeedUnits) : Units(kTimeUnits)) {
      if (name == unit && number > 0) return number * factor;
    }
    file_.refuse(value, fmt::format("'{}' is not a {}, with a point for decimals.", text,
                                    is_speed ? R"(speed such as "100 tok/s")"
                                             : R"(time such as "1.5 ms", in ns, us, ms or s)"));
  }

  Target read_target(const toml::table& table, const std::string& origin) const {
    const Fields fields = file_.fields_of(table, {"name", "case", "under", "over", "origin"});
    const bool is_speed = fields.contains("over");
    if (!fields.contains("case") || is_speed == fields.contains("under")) {
      file_.refuse(table,
                   R"(a target needs a case, and either under = "2 ms" or over = "100 tok/s".)");
    }
    const std::string case_name = text_of(*fields.at("case"));
    KernelCase shape;
    try {
      shape = parse_kernel_case(case_name);
    } catch (const UsageError& failure) {
      file_.refuse(*fields.at("case"), failure.what());
    }
    const std::string name = fields.contains("name") ? text_of(*fields.at("name")) : "";
    return {name.empty() ? shape.name() : name, shape,
            fields.contains("origin") ? text_of(*fields.at("origin")) : origin, is_speed,
            limit_of(*fields.at(is_speed ? "over" : "under"), is_speed)};
  }

  TomlFile file_;
};

}  // namespace

std::vector<Target> parse_targets(std::string_view text, const std::string& source) {
  return TargetsReader(text, source).read();
}

std::vector<Target> read_targets(const Path& path) {
  return parse_targets(read_toml_bytes(path, "targets file"), path.string());
}

}  // namespace dyno
