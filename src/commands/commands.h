#pragma once

#include "commands/common/command_line.h"
#include "commands/common/reporting.h"

namespace dyno {

void add_bench_command(Command& root);
void add_traffic_command(Command& root);
void add_kernels_command(Command& root);
void add_tune_command(Command& root);
void add_predict_command(Command& root);
void add_checkup_command(Command& root);
void add_report_command(Command& root);
void add_sweep_command(Command& root);
void add_import_command(Command& root);
void add_compare_command(Command& root);
void add_bisect_command(Command& root);
void add_probe_command(Command& root);
void add_generate_command(Command& root);
void add_exec_command(Command& root);
void add_runs_command(Command& root);
void add_show_command(Command& root);
void add_forget_command(Command& root);
void add_clean_command(Command& root);
void add_model_command(Command& root);
void add_runtime_command(Command& root);

inline constexpr const char* kModelHelp =
    "A GGUF file, a name from 'model list', hf:OWNER/REPO[:QUANT], or "
    "synthetic:SHAPE[:QUANT][:layers=N][:vocabulary=N]";
inline constexpr const char* kCacheTypeHelp = "KV cache type: f16 (default), bf16, q8_0 or q4_0";
inline constexpr const char* kLayoutHelp =
    "Our CPU engine's weights: repacked, in-place, or auto (default), as memory allows";
inline constexpr const char* kLoraHelp = "Apply this LoRA adapter, a GGUF file, on our engine";
inline constexpr const char* kWorkloadHelp =
    "chat, agent, code, summarize, or a JSONL file of conversations";
inline constexpr const char* kConversationLengthHelp =
    "Tokens that a conversation grows to, as in 32k (default: what the time allows)";
inline constexpr const char* kWithPluginHelp =
    "Run each llama.cpp program again on our kernels, and compare the two";
inline constexpr const char* kThresholdHelp = "The least change that counts (default 3%)";
inline constexpr const char* kMemoryCheckHelp = "Run even what exceeds free memory";

}  // namespace dyno
