#include "support/odd_models.h"

#include <cstring>
#include <map>

#include "base/error.h"

namespace dyno::test {
namespace {

constexpr int64_t kOddWidth = 128;
using Figures = std::map<std::string, int64_t>;
using Shapes = std::map<std::string, std::vector<int64_t>>;

void add_zeros(GgufWriter& writer, const std::string& prefix, const Shapes& shapes) {
  for (const auto& [name, shape] : shapes) {
    const bool has_suffix = name.ends_with(".bias") || name == "ssm_a";
    writer.add_tensor(prefix + name + (has_suffix ? "" : ".weight"), TensorType::kF32, shape,
                      [](int64_t count, uint8_t* stored) { std::memset(stored, 0, 4 * count); });
  }
}

// The layer has four query heads and two KV heads, of size 32.
Shapes attention_shapes(int64_t queries) {
  return {
      {"attn_q", {kOddWidth, queries}},  {"attn_k", {kOddWidth, 64}}, {"attn_v", {kOddWidth, 64}},
      {"attn_output", {128, kOddWidth}}, {"attn_q_norm", {32}},       {"attn_k_norm", {32}}};
}

Shapes dense_shapes() {
  return {{"ffn_norm", {kOddWidth}},
          {"ffn_gate", {kOddWidth, 64}},
          {"ffn_up", {kOddWidth, 64}},
          {"ffn_down", {64, kOddWidth}}};
}

Shapes lfm2_layer(int layer) {
  Shapes shapes = layer % 2 == 1 ? attention_shapes(128)
                                 : Shapes{{"shortconv.conv", {3, kOddWidth}},
                                          {"shortconv.in_proj", {kOddWidth, 3 * kOddWidth}},
                                          {"shortconv.out_proj", {kOddWidth, kOddWidth}}};
  shapes.merge(dense_shapes());
  return shapes;
}

Shapes deepseek2_layer() {
  Shapes shapes = dense_shapes();
  shapes.merge(Shapes{{"attn_q_a_norm", {32}},
                      {"attn_kv_a_norm", {64}},
                      {"attn_q_a", {kOddWidth, 32}},
                      {"attn_q_b", {32, 4 * 64}},
                      {"attn_kv_a_mqa", {kOddWidth, 96}},
                      {"attn_k_b", {32, 64, 4}},
                      {"attn_v_b", {64, 32, 4}},
                      {"attn_output", {128, kOddWidth}}});
  return shapes;
}

Shapes qwen3next_layer(int layer) {
  Shapes shapes = layer == 3 ? attention_shapes(256)
                             : Shapes{{"attn_qkv", {kOddWidth, 512}},
                                      {"attn_gate", {kOddWidth, 256}},
                                      {"ssm_conv1d", {4, 512}},
                                      {"ssm_dt.bias", {4}},
                                      {"ssm_a", {4}},
                                      {"ssm_ba", {kOddWidth, 8}},
                                      {"ssm_norm", {64}},
                                      {"ssm_out", {256, kOddWidth}}};
  shapes.merge(Shapes{{"post_attention_norm", {kOddWidth}},
                      {"ffn_gate_inp", {kOddWidth, 4}},
                      {"ffn_gate_exps", {kOddWidth, 64, 4}},
                      {"ffn_up_exps", {kOddWidth, 64, 4}},
                      {"ffn_down_exps", {64, kOddWidth, 4}},
                      {"ffn_gate_inp_shexp", {kOddWidth}},
                      {"ffn_gate_shexp", {kOddWidth, 64}},
                      {"ffn_up_shexp", {kOddWidth, 64}},
                      {"ffn_down_shexp", {64, kOddWidth}}});
  return shapes;
}

Figures odd_figures(const std::string& architecture) {
  if (architecture == "lfm2") return {{"shortconv.l_cache", 3}};
  Figures figures{
      {"expert_count", 4}, {"expert_used_count", 2}, {"expert_feed_forward_length", 64}};
  if (architecture == "deepseek2") {
    figures.merge(Figures{{"attention.head_count_kv", 1},
                          {"attention.key_length", 96},
                          {"attention.value_length", 64},
                          {"attention.key_length_mla", 64},
                          {"attention.value_length_mla", 32},
                          {"attention.q_lora_rank", 32},
                          {"attention.kv_lora_rank", 64},
                          {"leading_dense_block_count", 4},
                          {"expert_shared_count", 1}});
  } else {
    figures.merge(Figures{{"attention.head_count_kv", 2},
                          {"full_attention_interval", 4},
                          {"expert_shared_feed_forward_length", 64},
                          {"ssm.conv_kernel", 4},
                          {"ssm.inner_size", 256},
                          {"ssm.state_size", 64},
                          {"ssm.time_step_rank", 4},
                          {"ssm.group_count", 2}});
  }
  return figures;
}

}  // namespace

GgufWriter describe_odd_model(const std::string& architecture) {
  GgufWriter writer;
  writer.set_text("general.architecture", architecture);
  writer.set_text("tokenizer.ggml.model", "no_vocab");
  writer.set_float(architecture + ".attention.layer_norm_rms_epsilon", 1e-5F);
  Figures figures = odd_figures(architecture);
  figures.merge(Figures{{"context_length", 131072},
                        {"vocab_size", 64},
                        {"block_count", 4},
                        {"embedding_length", kOddWidth},
                        {"feed_forward_length", 64},
                        {"attention.head_count", 4},
                        {"rope.dimension_count", 32}});
  for (const auto& [key, value] : figures) {
    writer.set_integer(fmt::format("{}.{}", architecture, key), value);
  }
  const bool is_lfm2 = architecture == "lfm2";
  if (is_lfm2) writer.set_integers("lfm2.attention.head_count_kv", std::vector{0, 2, 0, 2});
  add_zeros(writer, "",
            {{"token_embd", {kOddWidth, 64}},
             {is_lfm2 ? "token_embd_norm" : "output_norm", {kOddWidth}}});
  for (int layer = 0; layer < 4; ++layer) {
    Shapes shapes =
        is_lfm2 ? lfm2_layer(layer)
                : (architecture == "deepseek2" ? deepseek2_layer() : qwen3next_layer(layer));
    shapes["attn_norm"] = {kOddWidth};
    add_zeros(writer, fmt::format("blk.{}.", layer), shapes);
  }
  return writer;
}

}  // namespace dyno::test
