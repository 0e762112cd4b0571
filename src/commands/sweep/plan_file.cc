#include "commands/sweep/plan_file.h"

#include <algorithm>
#include <set>

#include "backends/llama_bench/command.h"
#include "backends/registry.h"
#include "base/error.h"
#include "base/os/environment.h"
#include "base/reporter.h"
#include "base/text.h"
#include "commands/sweep/settings.h"
#include "formats/toml_file.h"

namespace dyno::sweep {
namespace {

constexpr int kLargestSetting = 1 << 24;
// Every cell holds all the sizes, so they have the same limit as a flag of `bench`.
constexpr size_t kMaxTestSizes = 256;
// The sweep sets these flags itself.
constexpr std::string_view kOwnFlags[] = {"-m",     "--model",      "-o",   "--output",
                                          "-oe",    "--output-err", "-rpc", "--rpc",
                                          "--json", "--format"};

Words with_setting_keys(Words keys) {
  for (const EngineSetting& setting : plan_settings()) keys.emplace_back(setting.key);
  return keys;
}

class PlanReader {
 public:
  PlanReader(const Path& path, Reporter& reporter)
      : file_(read_toml_bytes(path, "plan"), path.string()),
        folder_(std::filesystem::absolute(path).parent_path().lexically_normal()),
        reporter_(reporter) {}

  Plan read() const {
    const Fields top = file_.fields_of(
        file_.top(), {"models", "results", "settings", "context", "environment", "worker", "rpc"});
    if (!top.contains("models")) {
      file_.refuse(file_.top(),
                   R"(the plan names no models. Start it with: models = ["~/models/*.gguf"])");
    }
    Plan plan;
    plan.folder = folder_;
    plan.results = folder_ / expand_home(text_or(top, "results", "results"));
    for (const toml::node* model : entries(top, "models")) plan.models.push_back(text_of(*model));
    if (top.contains("settings")) {
      plan.settings = settings_in(file_.fields_of(*top.at("settings"), with_setting_keys({})));
    }
    std::set<std::string> names;
    for (const toml::node* entry : entries(top, "context")) {
      const Fields fields = file_.fields_of(*entry, with_setting_keys({"name"}));
      plan.contexts.push_back({name_of(*entry, fields, names), settings_in(fields)});
    }
    if (plan.contexts.empty()) plan.contexts.push_back({"default"});
    names.clear();
    for (const toml::node* entry : entries(top, "environment")) {
      plan.environments.push_back(read_environment(*entry, plan.contexts, names));
    }
    if (plan.environments.empty()) {
      file_.refuse(file_.top(),
                   R"(the plan has no environment. Add [[environment]], with name = "local".)");
    }
    for (const toml::node* entry : entries(top, "worker")) {
      plan.workers.push_back(read_worker(*entry));
    }
    if (top.contains("rpc")) plan.link = read_link(*top.at("rpc"));
    return plan;
  }

 private:
  using Fields = TomlFile::Fields;

  static std::vector<const toml::node*> entries(const Fields& fields, const char* key) {
    return fields.contains(key) ? TomlFile::elements_of(*fields.at(key))
                                : std::vector<const toml::node*>();
  }

  std::string text_of(const toml::node& value, bool may_be_empty = false) const {
    std::string text = value.is_integer() ? std::to_string(value.as_integer()->get())
                                          : value.value_or(std::string());
    if ((!value.is_integer() && !value.is_string()) || text.find('\0') != std::string::npos) {
      file_.refuse(value, "this value must be text in quotes.");
    }
    if (trim(text).empty() && !may_be_empty) {
      file_.refuse(value, "this value is empty. Fill it in, or leave its key out.");
    }
    return text;
  }

  std::string text_or(const Fields& fields, const char* key, const std::string& fallback) const {
    return fields.contains(key) ? std::string(trim(text_of(*fields.at(key)))) : fallback;
  }

  int count_of(const toml::node& value, int minimum, int maximum) const {
    const std::optional<int64_t> count = value.is_string()
                                             ? parse_scaled_count(value.as_string()->get())
                                             : value.value_exact<int64_t>();
    if (!count || *count < minimum || *count > maximum) {
      file_.refuse(
          value, fmt::format("this value must be a whole number from {} to {}.", minimum, maximum));
    }
    return static_cast<int>(*count);
  }

  int count_or(const Fields& fields, const char* key, int minimum, int maximum,
               int fallback) const {
    return fields.contains(key) ? count_of(*fields.at(key), minimum, maximum) : fallback;
  }

  bool switch_of(const toml::node& value) const {
    if (const auto* flag = value.as_boolean()) return flag->get();
    const std::string text =
        value.is_string() || value.is_integer() ? to_lower(trim(text_of(value))) : "";
    if (text == "1" || text == "on" || text == "true" || text == "yes") return true;
    if (text != "0" && text != "off" && text != "false" && text != "no") {
      file_.refuse(value, "this value must be true or false.");
    }
    return false;
  }

  // Reads a list of words, or a text that is split as a shell would.
  Words words_in(const Fields& fields, const char* key) const {
    Words words;
    for (const toml::node* word : entries(fields, key)) {
      words.push_back(text_of(*word, /*may_be_empty=*/true));
    }
    if (words.empty() || fields.at(key)->is_array()) return words;
    try {
      return split_words(words[0]);
    } catch (const UsageError& failure) {
      file_.refuse(*fields.at(key), failure.what());
    }
  }

  std::string name_of(const toml::node& entry, const Fields& fields,
                      std::set<std::string>& taken) const {
    if (!fields.contains("name")) {
      file_.refuse(entry, R"(this needs a name, as in: name = "default")");
    }
    std::string name = text_or(fields, "name", "");
    if (name.find('/') != std::string::npos || name.find("__") != std::string::npos ||
        name.ends_with('_') || printable(name) != name || name.find('\n') != std::string::npos) {
      file_.refuse(*fields.at("name"),
                   "a name goes into the names of logs, so it may not hold '/', '__' or a control "
                   "character, or end in '_'.");
    }
    if (!taken.insert(to_lower(name)).second) {
      file_.refuse(*fields.at("name"), fmt::format("'{}' is the name of another too.", name));
    }
    return name;
  }

  std::string setting_text(const EngineSetting& setting, const toml::node& value) const {
    if (setting.type == EngineSetting::Type::kCount) {
      return std::to_string(count_of(value, setting.minimum, kLargestSetting));
    }
    if (setting.type == EngineSetting::Type::kSwitch) return switch_of(value) ? "1" : "0";
    const std::string text(trim(text_of(value)));
    if (text.find(',') != std::string::npos) {
      file_.refuse(
          value,
          R"(llama-bench reads a comma as another test. Write "5/5" for shares or devices, and a list to sweep.)");
    }
    return std::string_view(setting.key) == setting_name::kDevices ? text : to_lower(text);
  }

  Settings settings_in(const Fields& fields) const {
    Settings settings;
    for (const EngineSetting& setting : plan_settings()) {
      const std::string key(setting.key);
      std::set<std::string> seen;
      for (const toml::node* value : entries(fields, key.c_str())) {
        if (const std::string text = setting_text(setting, *value); seen.insert(text).second) {
          settings[key].push_back(text);
        }
      }
      if (setting.use == EngineSetting::Use::kTestSizes && seen.size() > kMaxTestSizes) {
        file_.refuse(*fields.at(key), fmt::format("'{}' is beyond the limit of 256 values.", key));
      }
      if (fields.contains(key) && (seen.empty() || (key == kDeadlineSetting && seen.size() > 1))) {
        file_.refuse(*fields.at(key), fmt::format("'{}' needs a value.", key));
      }
    }
    return settings;
  }

  Variables variables_in(const toml::node& table) const {
    if (!table.is_table()) {
      file_.refuse(table, R"(variables are a table, as in: variables = { NAME = "value" })");
    }
    Variables variables;
    for (const auto& [key, value] : *table.as_table()) {
      const std::string name(key.str());
      const bool is_plain = std::all_of(name.begin(), name.end(), [](unsigned char letter) {
        return std::isalnum(letter) != 0 || letter == '_';
      });
      if (name.empty() || !is_plain || std::isdigit(static_cast<unsigned char>(name[0])) != 0) {
        file_.refuse(
            value,
            fmt::format("'{}' cannot be a variable's name. Use letters, digits and '_'.", name));
      }
      variables[name] = text_of(value, /*may_be_empty=*/true);
    }
    return variables;
  }

  Words flags_in(const Fields& fields) const {
    Words flags = words_in(fields, "flags");
    for (const std::string& flag : flags) {
      if (std::count(std::begin(kOwnFlags), std::end(kOwnFlags), flag) > 0) {
        file_.refuse(
            *fields.at("flags"),
            fmt::format(
                "take {} out of the flags: the sweep sets the model, the workers and the output.",
                flag));
      }
      for (const EngineSetting& setting : plan_settings()) {
        if (flag.empty() || (flag != setting.flag && flag != setting.long_flag)) continue;
        file_.refuse(*fields.at("flags"),
                     fmt::format("in place of {}, give this environment the setting '{}'.", flag,
                                 setting.key));
      }
    }
    return flags;
  }

  BackendSpec backend_in(const Fields& fields) const {
    if (!fields.contains("backend")) return BackendSpec::installed_llama_bench();
    const std::string text = text_or(fields, "backend", "");
    try {
      BackendSpec spec = BackendSpec::parse(text);
      if (!spec.label.empty()) {
        throw UsageError("take '{}:=' out of the backend: the environment's name is its label.",
                         spec.label);
      }
      if (spec.kind == BackendSpec::installed_llama_bench().kind && spec.value) {
        throw UsageError("give llama-bench's command as launcher, llama_bench and flags.");
      }
      make_backend(spec, reporter_);  // This checks its URL or folder.
      return spec;
    } catch (const UsageError& failure) {
      file_.refuse(*fields.at("backend"), failure.what());
    }
  }

  Environment read_environment(const toml::node& entry, const std::vector<Context>& contexts,
                               std::set<std::string>& names) const {
    const Fields fields = file_.fields_of(
        entry, with_setting_keys({"name", "backend", "launcher", "llama_bench", "rpc_server",
                                  "variables", "flags", "rpc", "context"}));
    Environment environment{
        .name = name_of(entry, fields, names),
        .backend = backend_in(fields),
        .launcher = words_in(fields, "launcher"),
        .llama_bench = text_or(fields, "llama_bench", std::string(kLlamaBenchProgram)),
        .rpc_server = text_or(fields, "rpc_server", ""),
        .flags = flags_in(fields),
        .settings = settings_in(fields)};
    if (environment.llama_bench.ends_with("llama bench")) {
      environment.llama_bench.resize(environment.llama_bench.rfind(' '));
    }
    // Under a launcher or on a worker, a relative path is left for that machine to resolve.
    if (environment.launcher.empty() && environment.llama_bench.find('/') != std::string::npos &&
        !environment.llama_bench.starts_with('~')) {
      environment.llama_bench = (folder_ / environment.llama_bench).lexically_normal().string();
    }
    if (fields.contains("variables")) environment.variables = variables_in(*fields.at("variables"));
    if (!fields.contains("llama_bench") && environment.launcher.empty() &&
        !environment.variables.contains("PATH") && has_only_llama_app()) {
      environment.llama_bench = kLlamaAppProgram;
    }
    environment.uses_workers =
        environment.is_llama_bench() && (!fields.contains("rpc") || switch_of(*fields.at("rpc")));
    if (!fields.contains("context")) return environment;
    Words context_names;
    for (const Context& context : contexts) context_names.push_back(context.name);
    for (const auto& [name, table] : file_.fields_of(*fields.at("context"), context_names)) {
      environment.by_context[name] = settings_in(file_.fields_of(*table, with_setting_keys({})));
    }
    return environment;
  }

  WorkerHost read_worker(const toml::node& entry) const {
    if (entry.is_string()) return {std::string(trim(text_of(entry)))};
    const Fields fields = file_.fields_of(entry, {"host", "ssh_port", "ssh_flags", "rpc_host",
                                                  "rpc_port", "launcher", "rpc_server", "flags"});
    if (!fields.contains("host")) {
      file_.refuse(entry,
                   R"(a worker needs what you would give ssh, as in: host = "me@192.0.2.7")");
    }
    WorkerHost worker{.host = text_or(fields, "host", ""),
                      .ssh_port = count_or(fields, "ssh_port", 1, kLargestPort, 0),
                      .ssh_flags = words_in(fields, "ssh_flags"),
                      .rpc_host = text_or(fields, "rpc_host", ""),
                      .rpc_server = text_or(fields, "rpc_server", ""),
                      .flags = words_in(fields, "flags")};
    worker.rpc_port = count_or(fields, "rpc_port", 1, kLargestPort, worker.rpc_port);
    if (fields.contains("launcher")) worker.launcher = words_in(fields, "launcher");
    for (const std::string& flag : worker.flags) {
      if (flag == "-H" || flag == "--host" || flag == "-p" || flag == "--port") {
        file_.refuse(*fields.at("flags"), "set the address with rpc_host and rpc_port.");
      }
    }
    return worker;
  }

  Link read_link(const toml::node& table) const {
    const Fields fields = file_.fields_of(table, {"link", "silence_secs", "reconnect_secs"});
    const std::string name = to_lower(text_or(fields, "link", "tunnel"));
    if (name != "tunnel" && name != "direct") {
      file_.refuse(*fields.at("link"), R"(the link is "tunnel" or "direct".)");
    }
    const Link usual;
    return {name == "direct", count_or(fields, "silence_secs", 3, 3600, usual.silence_seconds),
            count_or(fields, "reconnect_secs", 0, kLargestSetting, usual.reconnect_seconds)};
  }

  TomlFile file_;
  Path folder_;
  Reporter& reporter_;
};

}  // namespace

Plan parse_plan_file(const Path& path, Reporter& reporter) {
  return PlanReader(path, reporter).read();
}

}  // namespace dyno::sweep
