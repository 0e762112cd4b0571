#include "base/os/wildcards.h"

#include <fnmatch.h>
#include <glob.h>

#include <string_view>

namespace dyno {

bool matches_wildcards(const Path& path, const std::string& pattern) {
  return fnmatch(pattern.c_str(), path.c_str(), FNM_PATHNAME | FNM_PERIOD) == 0;
}

std::vector<Path> expand_wildcards(const Path& folder, const Path& pattern) {
  std::string escaped;
  for (const char letter : folder.string()) {
    if (std::string_view("*?[\\").find(letter) != std::string_view::npos) escaped += '\\';
    escaped += letter;
  }
  glob_t found{};
  std::vector<Path> paths;
  if (glob((Path(escaped) / pattern).c_str(), 0, nullptr, &found) == 0) {
    paths.assign(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  }
  globfree(&found);
  return paths;
}

}  // namespace dyno
