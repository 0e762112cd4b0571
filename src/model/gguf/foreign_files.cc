#include "model/gguf/foreign_files.h"

#include <fmt/format.h>

#include "base/text.h"

namespace dyno {
namespace {

// Returns the start of a text file in lower case, whether it was saved as UTF-8 or UTF-16, with or
// without a byte order mark.
std::string opening_text(std::string_view content) {
  std::string text;
  for (const char byte : content.substr(0, 2048)) {
    if (byte != 0 && static_cast<unsigned char>(byte) < 0x80) text += byte;
  }
  return to_lower(trim(text));
}

// A safetensors file starts with eight bytes of length and then a JSON object.
bool is_safetensors(std::string_view content) {
  return content.size() > 9 && content.substr(4, 5) == std::string_view("\0\0\0\0{", 5);
}

}  // namespace

std::string_view describe_foreign_file(std::string_view content) {
  if (content.empty()) return "is empty. Download it again.";
  if (std::string_view("GGUF").starts_with(content)) return "is truncated. Download it again.";
  if (is_safetensors(content)) {
    return "is a safetensors file, not GGUF. Get a GGUF of this model, or make one with "
           "llama.cpp's convert_hf_to_gguf.py.";
  }
  if (content.starts_with("PK\3\4")) {
    return "is a ZIP archive or a PyTorch checkpoint, not GGUF. Unpack or convert it.";
  }
  if (content.starts_with("tjgg") || content.starts_with("lmgg") || content.starts_with("fmgg")) {
    return "is in the old GGML format, not GGUF. Get a GGUF of this model.";
  }
  const std::string text = opening_text(content);
  if (text.starts_with("version https://git-lfs")) {
    return "is a Git LFS pointer, not the model itself. Run 'git lfs pull' in its repository.";
  }
  if (text.starts_with('<')) {
    return "is an HTML page, not a model: the download saved an error or sign-in page. Download "
           "it again from the direct link (on Hugging Face, /resolve/ and not /blob/).";
  }
  return "is not a GGUF file: it does not start with the letters GGUF. Check the path, or "
         "download it again.";
}

std::string explain_foreign_ollama_tag(std::string_view tag, std::string_view format) {
  return fmt::format(
      "Ollama holds {} as {:.40}, not GGUF, so only Ollama can run it and its speed cannot be "
      "predicted. Measure it with 'llm-dyno bench {} --backend ollama', or use a GGUF tag.",
      tag, format, shell_word(tag));
}

}  // namespace dyno
