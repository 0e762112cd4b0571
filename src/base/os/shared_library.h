#pragma once

#include <optional>

#include "base/os/files.h"

namespace dyno {

// A shared library in this process. It is never unloaded, so its functions stay valid.
class SharedLibrary {
 public:
  // Returns nothing if the library cannot be loaded.
  static std::optional<SharedLibrary> load(const Path& path);

  // The library, already loaded, that holds the code or data at `address`.
  static std::optional<SharedLibrary> containing(const void* address);

  // Looks a symbol up in this library and in those that it depends on. Returns null if it is
  // absent.
  void* symbol(const char* name) const;

  template <class FunctionPointer>
  FunctionPointer function(const char* name) const {
    return reinterpret_cast<FunctionPointer>(symbol(name));
  }

 private:
  explicit SharedLibrary(void* handle) : handle_(handle) {}

  void* handle_;
};

}  // namespace dyno
