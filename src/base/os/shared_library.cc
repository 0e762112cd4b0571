#include "base/os/shared_library.h"

#include <dlfcn.h>

namespace dyno {

std::optional<SharedLibrary> SharedLibrary::load(const Path& path) {
  // For an empty name, dlopen would return the program itself.
  void* handle = path.empty() ? nullptr : dlopen(path.c_str(), RTLD_NOW);
  if (handle == nullptr) return std::nullopt;
  return SharedLibrary(handle);
}

std::optional<SharedLibrary> SharedLibrary::containing(const void* address) {
  Dl_info place{};
  if (dladdr(address, &place) == 0) return std::nullopt;
  void* handle = dlopen(place.dli_fname, RTLD_NOW | RTLD_NOLOAD);
  if (handle == nullptr) return std::nullopt;
  return SharedLibrary(handle);
}

void* SharedLibrary::symbol(const char* name) const {
  return dlsym(handle_, name);
}

}  // namespace dyno
