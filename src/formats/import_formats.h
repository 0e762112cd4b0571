#pragma once

#include "results/result.h"

// Every format that `import` reads results from.
namespace dyno {

struct ImportedFile {
  std::string text;  // This has been through plain_text().
  std::string name;
};

// Each reader is a file in readers/. It is given every file, since a pasted thread may hold the
// output of several tools, and it returns the results of its own format alone.
std::vector<Result> read_llama_bench(const ImportedFile& file);
std::vector<Result> read_compare_llama_bench(const ImportedFile& file);
std::vector<Result> read_llama_benchy(const ImportedFile& file);
std::vector<Result> read_llama_timings(const ImportedFile& file);
std::vector<Result> read_ollama_verbose(const ImportedFile& file);
std::vector<Result> read_vllm_bench(const ImportedFile& file);
std::vector<Result> read_guidellm(const ImportedFile& file);

struct ImportFormat {
  std::string_view tools;  // Messages name the format by these tools.
  std::vector<Result> (*read)(const ImportedFile& file);
};

inline constexpr ImportFormat kImportFormats[] = {
    {"llama-bench, llama-batched-bench, sweep-bench", read_llama_bench},
    {"compare-llama-bench.py", read_compare_llama_bench},
    {"llama-benchy", read_llama_benchy},
    {"llama-server, llama-cli", read_llama_timings},
    {"ollama run --verbose", read_ollama_verbose},
    {"vllm bench", read_vllm_bench},
    {"guidellm", read_guidellm},
};

// Reads a file's results in every format, and adds what its name says. There are none if no
// benchmark wrote it. Throws Error for a file that cannot be read without guessing.
std::vector<Result> results_in_log(std::string_view bytes, const std::string& file_name);

}  // namespace dyno
