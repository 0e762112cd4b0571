#pragma once

#include <string>
#include <string_view>

namespace dyno {

// What a file that is not GGUF really is, and what to do about it; the words follow its name.
std::string_view describe_foreign_file(std::string_view content);

// The message for a model that Ollama holds in another format, as its MLX tags are.
std::string explain_foreign_ollama_tag(std::string_view tag, std::string_view format);

}  // namespace dyno
