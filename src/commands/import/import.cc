#include "commands/import/import.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/os/environment.h"
#include "base/os/terminal.h"
#include "base/reporter.h"
#include "base/sha256.h"
#include "base/text.h"
#include "base/units.h"
#include "commands/probe/gpu_probe.h"
#include "formats/import_formats.h"
#include "formats/mesh_llm.h"
#include "results/result_json.h"

namespace dyno {
namespace {

constexpr int64_t kLargestImportBytes = 256 * kMebibyte;
constexpr std::string_view kImportedExtensions[] = {".log",  ".md",    ".txt",    ".csv", ".tsv",
                                                    ".json", ".jsonl", ".ndjson", ".sql"};

bool is_mesh_llm_fingerprint(std::string_view bytes) {
  if (std::ssize(bytes) > kMebibyte) return false;
  const std::string text = decode_text_file(bytes);
  return trim(text).starts_with('{') && text.find("\"gpus\"") != std::string::npos &&
         text.find("\"p50_gbps\"") != std::string::npos;
}

std::string read_within_limit(const Path& path, const std::string& source) {
  std::error_code unknown;
  const bool is_too_large =
      std::filesystem::file_size(path, unknown) > kLargestImportBytes && !unknown;
  std::optional<std::string> bytes = is_too_large ? "" : read_file(path, kLargestImportBytes + 1);
  if (!bytes) {
    throw Error("cannot read {}: {}. Give a file, a folder, or - for standard input.", source,
                describe_errno(errno));
  }
  if (is_too_large || std::ssize(*bytes) > kLargestImportBytes) {
    throw Error("{} is beyond the limit of 256 MiB for an imported file. Split it.", source);
  }
  return std::move(*bytes);
}

}  // namespace

bool Importer::add_file(const Path& path, const std::string& source) {
  const std::string bytes = read_within_limit(path, source);
  std::vector<Result> own = is_mesh_llm_fingerprint(bytes)
                                ? imported_results(parse_mesh_llm(bytes, source), "")
                                : results_in_log(bytes, path.filename().string());
  // Two runs can fail with the same message, so a failure is identified by its whole log.
  const bool has_failure = std::any_of(own.begin(), own.end(), std::mem_fn(&Result::is_failure));
  const std::string log = has_failure ? std::string(trim(decode_text_file(bytes))) : "";
  const std::string log_sha256 = sha256_of(log);
  std::map<std::string, int> repeats;
  for (Result& result : own) {
    std::string identity = to_text(result);
    // Any number of rows may fail, so only the last result is hashed with the whole log.
    if (result.is_failure()) identity += &result == &own.back() ? log : log_sha256;
    identity = sha256_of(identity);
    fingerprints.push_back(fmt::format("{}-{}", identity, repeats[identity]++));
    result.source = source;
    results.push_back(std::move(result));
  }
  files += own.empty() ? 0 : 1;
  return !own.empty();
}

void Importer::add_folder(const Path& folder) {
  namespace fs = std::filesystem;
  std::vector<Path> paths;
  std::error_code failure;
  for (fs::recursive_directory_iterator
           entry(folder, fs::directory_options::skip_permission_denied, failure),
       end;
       entry != end && !failure; entry.increment(failure)) {
    const std::string extension = to_lower(entry->path().extension().string());
    std::error_code ignored;
    if (entry->path().filename().string().starts_with('.')) {
      entry.disable_recursion_pending();
    } else if (std::count(std::begin(kImportedExtensions), std::end(kImportedExtensions),
                          extension) > 0 &&
               entry->is_regular_file(ignored)) {
      paths.push_back(entry->path());
    }
  }
  std::sort(paths.begin(), paths.end());
  const int files_before = files;
  const size_t errors_before = errors.size();
  for (size_t index = 0; index < paths.size(); ++index) {
    if (index % 100 == 0) {
      reporter_.progress(fmt::format("Reading file {} of {}", index + 1, paths.size()));
    }
    try {
      if (!add_file(paths[index], paths[index].string())) passed_over.push_back(paths[index]);
    } catch (const Error& error) {
      errors.emplace_back(error.what());
    }
  }
  if (failure) throw Error("cannot read all of {}: {}.", folder.string(), failure.message());
  if (files == files_before && errors.size() == errors_before) {
    throw Error("{} holds no benchmark's output. A file with an unusual extension must be named.",
                folder.string());
  }
}

void Importer::add(const std::string& argument) {
  try {
    if (argument.empty()) {
      throw Error("a path is empty. Give a file, a folder, or - for standard input.");
    }
    const bool is_input = argument == "-";
    const Path path = is_input
                          ? standard_input_path()
                          : std::filesystem::absolute(expand_home(argument)).lexically_normal();
    const std::string source = is_input ? "standard input" : path.string();
    std::error_code ignored;
    if (std::filesystem::is_directory(path, ignored)) return add_folder(path);
    if (add_file(path, source)) return;
    std::string tools;
    for (const ImportFormat& format : kImportFormats) tools.append(format.tools).append(", ");
    throw Error(
        "{} holds no results of {}or mesh-llm. A table needs its header, with the columns 'test' "
        "and 't/s'.",
        source, tools);
  } catch (const Error& error) {
    errors.emplace_back(error.what());
  }
}

}  // namespace dyno
