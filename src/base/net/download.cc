#include "base/net/download.h"

#include <algorithm>

#include "base/error.h"
#include "base/os/output_file.h"
#include "base/reporter.h"
#include "base/sha256.h"
#include "base/text.h"
#include "base/units.h"

namespace dyno {
namespace {

constexpr double kLongestSilenceSeconds = 120;
// The download is given up after this many attempts in a row that bring no new bytes.
constexpr int kFruitlessAttempts = 3;
constexpr int kPartialContent = 206;

void show_bar(const Download& job, int64_t bytes, double bytes_per_second) {
  if (job.request.reporter == nullptr) return;
  constexpr int64_t kBarWidth = 24;
  const int64_t total = std::max<int64_t>(job.bytes, 1);
  job.request.reporter->progress(fmt::format("[{:<{}}] {}% of {}, {}/s",
                                             std::string(kBarWidth * bytes / total, '#'), kBarWidth,
                                             100 * bytes / total, format_bytes(job.bytes),
                                             format_bytes(static_cast<int64_t>(bytes_per_second))));
}

// Appends to the file until the response ends or breaks off. `bytes` counts what the file holds.
HttpExchange continue_download(const Download& job, const OutputFile& file, int64_t& bytes) {
  Deadline deadline(kLongestSilenceSeconds);
  const Stopwatch stopwatch;
  double shown_at = 0;
  int64_t received = 0;
  HttpExchange exchange{job.request};
  exchange.request.first_byte = bytes;
  exchange.on_bytes = [&](std::string_view piece) {
    if (received == 0) {
      if (exchange.status != kPartialContent) bytes = 0;  // The server ignored the range.
      file.truncate(bytes);  // This also drops what a failed write left behind.
    }
    if (bytes + std::ssize(piece) > job.bytes) throw Error("it is larger than its listing says");
    file.write(piece);
    bytes += std::ssize(piece);
    received += std::ssize(piece);
    deadline = Deadline(kLongestSilenceSeconds);
    if (const double now = stopwatch.seconds(); now > shown_at + 0.1) {
      show_bar(job, bytes, static_cast<double>(received) / now);
      shown_at = now;
    }
  };
  try {
    run_with_retries(exchange, deadline);
  } catch (const Timeout&) {
    exchange.failure = "the server fell silent";
  }
  exchange.on_bytes = nullptr;
  return exchange;
}

}  // namespace

void download(const Download& job) {
  if (std::filesystem::exists(job.path)) return;
  const Path partial = job.path.string() + ".incomplete";
  std::error_code ignored;  // Opening the file reports the failure.
  std::filesystem::create_directories(partial.parent_path(), ignored);
  const OutputFile file(partial, OutputFile::Mode::kAppend);
  if (file.try_lock() == LockAttempt::kHeldElsewhere) {
    throw Error("another llm-dyno is downloading {}. Wait for it to finish.", job.title);
  }
  int64_t bytes = std::min(file.size(), job.bytes);
  require_disk_space(partial, job.bytes - bytes);
  Reporter* const reporter = job.request.reporter;
  if (reporter != nullptr) {
    reporter->note(fmt::format("{} {} ({})", bytes > 0 ? "Resuming" : "Downloading", job.title,
                               format_bytes(job.bytes)));
  }
  int64_t furthest = bytes;
  for (int fruitless = 0; bytes < job.bytes;) {
    const HttpExchange exchange = continue_download(job, file, bytes);
    throw_if_rate_limited(exchange, "download " + job.title);
    fruitless = bytes > furthest ? 0 : fruitless + 1;
    furthest = std::max(furthest, bytes);
    if (exchange.status / 100 == 4 || fruitless == kFruitlessAttempts) {
      throw Error("cannot download {}: {}. {}", job.title, exchange.describe(),
                  exchange.is_denied() ? job.access_advice : "Run the command again to resume.");
    }
  }
  if (reporter != nullptr) reporter->progress("Checking the download");
  file.truncate(job.bytes);
  file.flush_to_disk();
  if (sha256_of_file(partial) != to_lower(job.sha256)) {
    std::filesystem::remove(partial, ignored);
    throw Error(
        "{} arrived without the SHA-256 that its listing gives, and was deleted. Run the command "
        "again.",
        job.title);
  }
  std::filesystem::rename(partial, job.path);
  if (reporter != nullptr) reporter->clear_progress();
}

}  // namespace dyno
