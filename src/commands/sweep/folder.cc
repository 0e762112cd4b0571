#include "commands/sweep/folder.h"

#include <algorithm>
#include <functional>
#include <nlohmann/json.hpp>
#include <thread>

#include "base/error.h"
#include "base/os/output_file.h"
#include "base/reporter.h"
#include "results/result_json.h"

namespace dyno::sweep {
namespace {

namespace fs = std::filesystem;

constexpr int kFolderFormat = 1;
constexpr int kClaimTries = 10;  // One try is not enough: --status takes the lock briefly.

Json read_own_file(const Path& path) {
  Json json = parse_json(read_file(path).value_or(""));
  if (number_in(json, "format") > kFolderFormat) {
    throw Error("{} is from a newer llm-dyno. Update llm-dyno, or use another folder for results.",
                path.string());
  }
  return json;
}

void move_file(const Path& source, const Path& target) {
  std::error_code failure;
  fs::rename(source, target, failure);
  if (failure) {
    throw Error("cannot write {}: {}. Set 'results' or RESULTDIR to another folder.",
                target.string(), failure.message());
  }
}

}  // namespace

bool fails_its_cell(const Result& result) {
  return result.kind == ResultKind::kEval ? result.is_failure() : result.status != Status::kOk;
}

bool Record::has_failed() const {
  return std::any_of(results.begin(), results.end(), fails_its_cell);
}

bool Record::is_disturbed() const {
  return std::any_of(results.begin(), results.end(), std::mem_fn(&Result::is_disturbed));
}

void Folder::claim() {
  std::error_code failure;
  fs::create_directories(path_.parent_path(), failure);
  create_private_folder(path_);
  fs::create_directories(own(""), failure);
  lock_ = FileLock::on_lock_file(own("lock"));
  if (!lock_.is_open()) {
    throw Error("cannot write in {}: {}. Set 'results' or RESULTDIR to another folder.",
                path_.string(), (failure ? failure : lock_.open_failure()).message());
  }
  for (int tries = 1; lock_.try_lock(LockKind::kExclusive) == LockAttempt::kHeldElsewhere;
       ++tries) {
    if (tries == kClaimTries) {
      throw Error(
          "another sweep is using {}. Look in with --status, or set RESULTDIR to another folder.",
          path_.string());
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  }
}

bool Folder::is_claimed() const {
  return FileLock::on_existing(own("lock")).try_lock(LockKind::kShared) ==
         LockAttempt::kHeldElsewhere;
}

std::optional<Record> Folder::record(const std::string& log_name) const {
  const Path path = own(log_name + ".json");
  std::error_code ignored;
  if (!fs::exists(path, ignored)) return std::nullopt;
  try {
    const Json json = read_own_file(path);
    return Record{json.at("key"), json.at("results").get<std::vector<Result>>()};
  } catch (const Json::exception&) {
    reporter_.warning(fmt::format("{} is damaged, so its cell goes by its log.", path.string()));
    return std::nullopt;
  }
}

Progress Folder::progress() const {
  const Json json = read_own_file(own("progress.json"));
  const auto count = [&](const char* key) {
    return static_cast<int64_t>(std::clamp(number_in(json, key).value_or(0), 0.0, 1e15));
  };
  return {text_in(json, "run"),
          text_in(json, "started"),
          count("process"),
          count("done"),
          count("total"),
          text_in(json, "cell"),
          text_in(json, "expected_end"),
          text_in(json, "names_sha256")};
}

void Folder::save(const Progress& progress) const {
  const Json json = {{"format", kFolderFormat},
                     {"run", progress.run_id},
                     {"started", progress.started},
                     {"process", progress.process},
                     {"done", progress.done},
                     {"total", progress.total},
                     {"cell", progress.cell},
                     {"expected_end", progress.expected_end},
                     {"names_sha256", progress.names_sha256}};
  write_file_atomically(own("progress.json"), to_text(json, /*indented=*/true) + "\n");
}

Path Folder::running_log(const std::string& log_name) const {
  return path_ / (log_name + ".running");
}

void Folder::store(const std::string& log_name, const Record& record) const {
  std::error_code ignored;
  if (fs::exists(running_log(log_name), ignored) && fs::exists(path_ / log_name, ignored)) {
    const auto aside = [&](int number) {
      return path_ / fmt::format("{}.earlier-{}", log_name, number);
    };
    int number = 1;
    while (fs::exists(aside(number), ignored)) ++number;
    move_file(path_ / log_name, aside(number));
  }
  std::vector<Result> results = record.results;
  for (Result& result : results) result.hide_secrets();
  const Json json = {{"format", kFolderFormat}, {"key", record.key}, {"results", results}};
  write_file_atomically(own(log_name + ".json"), to_text(json, /*indented=*/true) + "\n");
  settle_log(log_name);
}

void Folder::settle_log(const std::string& log_name) const {
  std::error_code ignored;
  if (!fs::exists(path_ / log_name, ignored) && fs::exists(running_log(log_name), ignored)) {
    move_file(running_log(log_name), path_ / log_name);
  }
}

}  // namespace dyno::sweep
