// By default llama.cpp has its backends linked in, and then only a few of its programs read
// GGML_BACKEND_PATH; llama-server does not. `llm-dyno exec` preloads this library to load the
// plug-in for them. It needs only the C library, and does nothing in a program without ggml.

#include <dlfcn.h>

#include <cstdlib>

namespace {

[[gnu::constructor]] void load_named_backend() {
  const auto count = reinterpret_cast<size_t (*)()>(dlsym(RTLD_DEFAULT, "ggml_backend_reg_count"));
  const auto load =
      reinterpret_cast<void* (*)(const char*)>(dlsym(RTLD_DEFAULT, "ggml_backend_load"));
  const char* path = std::getenv("GGML_BACKEND_PATH");
  // If no backend is linked in, llama.cpp loads them all itself, ours included. It does so only
  // while none is registered, so we must not register ours first.
  if (count != nullptr && load != nullptr && path != nullptr && count() > 0) load(path);
}

}  // namespace
