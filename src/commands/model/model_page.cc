#include "commands/model/model_page.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "base/units.h"
#include "model/arch/model_shape.h"
#include "results/result_json.h"

namespace dyno {
namespace {

struct Fact {
  const char* key;
  const char* title;
  Property value;
};

std::vector<Fact> list_facts(const GgufModel& model) {
  const ModelShape shape = read_shape(model);
  const bool has_tokens = model.metadata().find("tokenizer.ggml.tokens") != nullptr;
  const std::string tokenizer(
      has_tokens ? model.metadata().text("tokenizer.ggml.model").value_or("unknown") : "none");
  return {{"architecture", "architecture", shape.architecture},
          {"parameters", "parameters", model.parameters()},
          {"weight_bytes", "weights", model.weight_bytes()},
          {"layers", "layers", shape.layers},
          {"hidden", "hidden size", shape.hidden},
          {"feed_forward", "feed-forward size",
           shape.experts > 0 ? shape.expert_feed_forward : shape.feed_forward},
          {"heads", "heads", shape.heads},
          {"kv_heads", "KV heads", shape.kv_heads},
          {"head_size", "head size", shape.head_size},
          {"experts", "experts", shape.experts},
          {"active_experts", "active experts", shape.active_experts},
          {"sliding_window", "sliding window", shape.sliding_window},
          {"context", "trained context",
           model.metadata().integer(shape.architecture + ".context_length").value_or(0)},
          {"vocabulary", "vocabulary", shape.vocabulary},
          {"tokenizer", "tokenizer", tokenizer},
          {"tied_embeddings", "tied embeddings", shape.tied_embeddings},
          {"tensors", "tensors", std::ssize(model.tensors())},
          {"gguf_version", "GGUF version", model.version()},
          {"shards", "shards", model.shard_count()}};
}

struct TypeShare {
  int64_t tensors = 0;
  int64_t bytes = 0;
};

std::map<std::string, TypeShare> shares_by_type(const GgufModel& model) {
  std::map<std::string, TypeShare> shares;
  for (const Tensor& tensor : model.tensors()) {
    TypeShare& share = shares[type_name(tensor.type)];
    ++share.tensors;
    share.bytes += tensor.bytes;
  }
  return shares;
}

}  // namespace

Page model_page(const ModelSource& source) {
  Page page{.heading = source.name()};
  page.table.columns = {{""}, {""}};
  for (const Fact& fact : list_facts(source.model())) {
    std::string text = property_text({{"", fact.value}}, "");
    if (text == "0") continue;
    if (std::string_view(fact.key).ends_with("_bytes")) {
      text = format_bytes(std::get<int64_t>(fact.value));
    }
    page.table.rows.push_back({fact.title, text});
  }
  for (const auto& [type, share] : shares_by_type(source.model())) {
    page.table.rows.push_back({type, fmt::format("{} in {} tensor{}", format_bytes(share.bytes),
                                                 share.tensors, share.tensors == 1 ? "" : "s")});
  }
  return page;
}

Page library_page(const std::vector<LibraryModel>& models) {
  Page page;
  page.table.columns = {{"model"}, {"size", "", true}, {"source"}, {"repository"}};
  for (const LibraryModel& model : models) {
    page.table.rows.push_back(
        {model.name,
         format_bytes(model.bytes) +
             (model.shards > 1 ? fmt::format(" in {} files", model.shards) : ""),
         model.source, model.repository});
  }
  return page;
}

std::string library_json(const std::vector<LibraryModel>& models) {
  Json records = Json::array();
  for (const LibraryModel& model : models) {
    records.push_back({{"name", model.name},
                       {"source", model.source},
                       {"repository", model.repository},
                       {"path", model.path.string()},
                       {"bytes", model.bytes},
                       {"shards", model.shards}});
  }
  return to_text({{"schema", kResultSchema}, {"models", records}}, /*indented=*/true) + "\n";
}

std::string model_json(const ModelSource& source) {
  Json model = {{"name", source.name()}};
  for (const Fact& fact : list_facts(source.model())) {
    std::visit([&](const auto& value) { model[fact.key] = value; }, fact.value);
  }
  Json& types = model["types"] = Json::object();
  for (const auto& [type, share] : shares_by_type(source.model())) {
    types[type] = {{"tensors", share.tensors}, {"bytes", share.bytes}};
  }
  return to_text({{"schema", kResultSchema}, {"model", model}}, /*indented=*/true) + "\n";
}

}  // namespace dyno
