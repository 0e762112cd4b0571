#include "compute/engine/cpu/query_gates.h"

#include <algorithm>

#include "compute/ops/row_steps.h"

namespace dyno::cpu {
namespace {

int query_heads_in(const AttentionStep& step) {
  int tokens = 0;
  for (const SequenceRun& run : step.sequences) tokens += run.tokens;
  return tokens * step.heads;
}

}  // namespace

AttentionStep QueryGates::remove_from(const AttentionStep& step, int head_size) {
  const int heads = query_heads_in(step);
  queries_.reserve(int64_t{sizeof(float)} * heads * head_size);
  AttentionStep plain = step;
  plain.queries = queries_.floats();
  plain.has_query_gates = false;
  for_each_token(workers_, heads, head_size, [&](int64_t head, int /*thread*/) {
    std::copy_n(step.queries + 2 * head * head_size, head_size, plain.queries + head * head_size);
  });
  return plain;
}

void QueryGates::apply(const AttentionStep& step, int head_size) {
  for_each_token(workers_, query_heads_in(step), head_size, [&](int64_t head, int /*thread*/) {
    workers_.kernels().row.sigmoid_gate(step.outputs + head * head_size,
                                        step.queries + (2 * head + 1) * head_size, head_size);
  });
}

}  // namespace dyno::cpu
