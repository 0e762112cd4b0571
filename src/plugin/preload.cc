// A llama.cpp with its backends linked in, which is the default, looks at GGML_BACKEND_PATH only in
// a few programs, and llama-server is not one. `llm-dyno exec` preloads this to do it for them. It
// needs nothing but the C library, and does nothing in a program without ggml.

#include <dlfcn.h>

#include <cstdlib>

namespace {

[[gnu::constructor]] void load_named_backend() {
  const auto count = reinterpret_cast<size_t (*)()>(dlsym(RTLD_DEFAULT, "ggml_backend_reg_count"));
  const auto load =
      reinterpret_cast<void* (*)(const char*)>(dlsym(RTLD_DEFAULT, "ggml_backend_load"));
  const char* path = std::getenv("GGML_BACKEND_PATH");
  // With none linked in, llama.cpp loads all its backends, this one too, but only if it has none.
  if (count != nullptr && load != nullptr && path != nullptr && count() > 0) load(path);
}

}  // namespace
