#include "backends/servers/ollama_header.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/json.h"
#include "base/net/http.h"
#include "base/reporter.h"
#include "base/text.h"
#include "base/units.h"
#include "model/gguf/foreign_files.h"
#include "model/gguf/gguf_writer.h"

namespace dyno {
namespace {

constexpr double kDescriptionSeconds = 60;
constexpr int64_t kLargestDescriptionBytes = 64 * kMebibyte;  // It includes the vocabulary.

void copy_key(const std::string& key, const Json& value, GgufWriter& writer) {
  const auto as_number = [](const Json& one) {
    return one.is_boolean() ? static_cast<float>(one.get<bool>()) : one.get<float>();
  };
  const auto is_number = [](const Json& one) { return one.is_number() || one.is_boolean(); };
  if (key.starts_with("tokenizer.") || key == "general.alignment") return;
  if (value.is_string()) {
    writer.set_text(key, value.get<std::string>());
  } else if (is_number(value)) {
    writer.set_float(key, as_number(value));
  } else if (value.is_array() && std::all_of(value.begin(), value.end(), is_number)) {
    std::vector<float> numbers(value.size());
    std::transform(value.begin(), value.end(), numbers.begin(), as_number);
    writer.set_floats(key, numbers);
  }
}

void copy_tensor(const Json& tensor, GgufWriter& writer) {
  const std::optional<TensorType> type = find_weight_type(text_in(tensor, "type"));
  std::vector<int64_t> shape;
  double weights = 1;
  for (const Json& size : member(tensor, "shape")) {
    shape.push_back(size.is_number_integer() ? size.get<int64_t>() : 0);
    weights *= static_cast<double>(std::max<int64_t>(shape.back(), 0));
  }
  if (!type || shape.empty() || weights < 1 || weights > 0x1p40) {
    throw Error(
        "Ollama lists the tensor {:.80} with a type or shape that is not known. Give the "
        "model's GGUF file.",
        text_in(tensor, "name"));
  }
  writer.add_tensor(text_in(tensor, "name"), *type, shape, {});
}

}  // namespace

std::unique_ptr<GgufModel> header_of_description(const Json& shown, const std::string& name) {
  const std::string format = text_in(member(shown, "details"), "format");
  if (!format.empty() && !equal_ignoring_case(format, "gguf")) {
    throw Error("{}", explain_foreign_ollama_tag(name, format));
  }
  if (member(shown, "tensors").empty()) {
    throw Error("Ollama lists no tensors for {}. Update it, or give the model's GGUF file.", name);
  }
  GgufWriter writer;
  for (const auto& item : member(shown, "model_info").items()) {
    copy_key(item.key(), item.value(), writer);
  }
  for (const Json& tensor : shown["tensors"]) copy_tensor(tensor, writer);
  return std::make_unique<GgufModel>(writer, name);
}

std::unique_ptr<GgufModel> header_from_ollama(const std::string& url, const std::string& name,
                                              Reporter& reporter) {
  std::string text;
  // Without "verbose", Ollama leaves out the values that differ by layer.
  HttpExchange exchange{{url + "/api/show", to_text({{"model", name}, {"verbose", true}})},
                        [&](std::string_view bytes) {
                          if (std::ssize(text.append(bytes)) > kLargestDescriptionBytes) {
                            throw Error("the answer is beyond the limit of 64 MiB");
                          }
                        }};
  exchange.request.reporter = &reporter;
  run_with_retries(exchange, Deadline(kDescriptionSeconds));
  const Json shown = parse_json(text);
  if (!exchange.succeeded() || (!shown.contains("model_info") && !shown.contains("details"))) {
    return nullptr;
  }
  return header_of_description(shown, name);
}

}  // namespace dyno
