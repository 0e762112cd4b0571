#include "base/os/environment.h"

#include <pwd.h>
#include <unistd.h>

#include <algorithm>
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

void keep_private(const Path& path) {
  for (const Path& own : {data_folder(), cache_folder()}) {
    if (std::mismatch(own.begin(), own.end(), path.begin(), path.end()).first != own.end()) {
      continue;
    }
    std::error_code ignored;  // It may not exist yet, or be on a read-only disk.
    for (const Path& part : {own, path}) {
      std::filesystem::permissions(
          part, std::filesystem::perms::group_all | std::filesystem::perms::others_all,
          std::filesystem::perm_options::remove, ignored);
    }
  }
}

void create_folders(const Path& folder, std::error_code& failure) {
  std::filesystem::create_directories(folder, failure);
  keep_private(folder);
}

Path expand_home(std::string_view path) {
  if (path != "~" && !path.starts_with("~/")) return path;
  return home_folder().string().append(path.substr(1));
}

}  // namespace dyno
