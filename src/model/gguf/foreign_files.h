#pragma once

#include <string>
#include <string_view>

namespace dyno {

// Says what a file that is not GGUF really is, and what to do about it. The text is written to
// follow the file's name.
std::string_view describe_foreign_file(std::string_view content);

// Returns the message for a model that Ollama holds in another format, such as an MLX tag.
std::string explain_foreign_ollama_tag(std::string_view tag, std::string_view format);

}  // namespace dyno
