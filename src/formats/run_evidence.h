#pragma once

#include <span>

#include "formats/gpu_listings.h"
#include "results/result.h"

namespace dyno {

// What is known about a run of llama.cpp beside the columns of its rows.
struct RunEvidence {
  std::vector<ListedGpu> gpus{};
  bool found_no_gpu = false;
  int64_t build_number = 0;
  // These are the command's placement flags, under llama-bench's column names. They are needed
  // because ik_llama.cpp prints no column for --fit, and its Markdown has none for -ot or
  // --n-cpu-moe.
  Properties flags{};
  bool uses_workers = false;
  bool model_has_experts = true;

  // The rest is what the model loader reported, if its log is at hand.
  std::vector<ListedGpu> weight_holders{};
  bool has_split_buffers = false;  // Such buffers span GPUs that `weight_holders` may lack.
  bool offloaded_no_layers = false;
  bool left_layers_on_cpu = false;
  bool moved_tensors_to_cpu = false;

  void read_flags(std::span<const std::string> words);
  // Adds a GPU, or what a second line says about one that is listed already.
  void add_gpu(const ListedGpu& gpu);
};

// Follows a log of any llama.cpp program, and keeps what applies to the results printed next.
class LogContext {
 public:
  void read_line(std::string_view line);
  // Forgets the run that has ended. The next one in a pasted thread may be another machine's.
  void end_run();
  // After a result, the next banner, command or model belongs to a new run.
  void note_result() { has_result_ = true; }
  // Ends the run if it has printed a result.
  void end_used_run();

  // The model is empty if the log has not named one.
  const std::string& model() const {
    return model_.empty() && !headings_.empty() ? headings_.rbegin()->second : model_;
  }
  RunEvidence evidence;

 private:
  void read_command(std::string_view line);
  void read_heading(size_t level, std::string_view line);
  void read_loader_line(std::string_view line);
  void start_loading(std::string_view path);

  std::string model_;
  // These are the Markdown headings that enclose the current line and name a model, by level. The
  // innermost one gives the model of any run that does not name its own.
  std::map<size_t, std::string> headings_;
  bool is_in_code_block_ = false;
  bool has_result_ = false;
  bool command_goes_on_ = false;
  bool is_loading_draft_ = false;
};

}  // namespace dyno
