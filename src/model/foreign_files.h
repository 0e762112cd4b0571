#pragma once

#include <string_view>

namespace dyno {

// What a file that is not GGUF really is, and what to do about it; the words follow its name.
std::string_view describe_foreign_file(std::string_view content);

}  // namespace dyno
