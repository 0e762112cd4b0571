#include "base/environment.h"

#include <pwd.h>
#include <unistd.h>

#include <cstdlib>

#include "base/error.h"

namespace dyno {
namespace {

Path home_folder() {
  if (std::string home = environment_variable("HOME"); !home.empty()) return home;
  if (const passwd* user = getpwuid(getuid())) return user->pw_dir;
  throw Error("there is no home folder to keep results in. Set HOME or LLM_DYNO_HOME.");
}

Path state_folder(const char* xdg_variable, const char* xdg_default, const char* under_own_home) {
  if (const std::string own_home = environment_variable("LLM_DYNO_HOME"); !own_home.empty()) {
    return std::filesystem::absolute(expand_home(own_home)) / under_own_home;
  }
  const Path xdg = environment_variable(xdg_variable);
  return (xdg.is_absolute() ? xdg : home_folder() / xdg_default) / "llm-dyno";
}

}  // namespace

std::string environment_variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

Path data_folder() {
  return state_folder("XDG_DATA_HOME", ".local/share", "data");
}

Path profile_folder() {
  return data_folder() / "profiles";
}

Path cache_folder() {
  return state_folder("XDG_CACHE_HOME", ".cache", "cache");
}

Path expand_home(std::string_view path) {
  if (path != "~" && !path.starts_with("~/")) return path;
  return home_folder().string().append(path.substr(1));
}

}  // namespace dyno
