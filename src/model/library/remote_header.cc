#include "model/library/remote_header.h"

#include <algorithm>
#include <utility>

#include "base/reporter.h"
#include "base/units.h"

namespace dyno {
namespace {

constexpr double kRangeSeconds = 300;
// The first request covers the header of any shard but the first, which is a few kilobytes.
constexpr int64_t kFirstRangeBytes = 128 * kKibibyte;
// Later requests ask for at least this much more, since a vocabulary takes a few megabytes.
constexpr int64_t kMinFurtherBytes = 2 * kMebibyte;

void extend_start(HttpRequest request, int64_t wanted_bytes, const std::string& access_advice,
                  FileStart& start) {
  request.first_byte = std::ssize(start.bytes);
  request.end_byte = wanted_bytes;
  HttpExchange exchange{request};
  bool is_first_piece = true;
  exchange.on_bytes = [&](std::string_view bytes) {
    // A server without range requests starts over, and would send the whole file.
    if (std::exchange(is_first_piece, false) && exchange.status != 206) start.bytes.clear();
    if (std::ssize(start.bytes.append(bytes)) > wanted_bytes) throw Error("enough has come");
  };
  run_with_retries(exchange, Deadline(kRangeSeconds));
  if (std::ssize(start.bytes) >= wanted_bytes) return;
  throw_if_rate_limited(exchange, "read the header of " + start.name);
  throw Error("cannot read the header of {}: {}. {}", start.name,
              exchange.succeeded() ? "the answer is cut short" : exchange.describe(),
              exchange.is_denied() ? access_advice : "Try again.");
}

}  // namespace

FileStart fetch_gguf_header(const HttpRequest& request, const std::string& name, int64_t file_bytes,
                            const std::string& access_advice) {
  if (request.reporter != nullptr) {
    request.reporter->progress(fmt::format("Reading the header of {}", name));
  }
  FileStart start{name, "", file_bytes};
  for (int64_t wanted = kFirstRangeBytes;; wanted += std::max(kMinFurtherBytes, wanted / 2)) {
    extend_start(request, std::min(wanted, file_bytes), access_advice, start);
    try {
      parse_gguf(start.bytes, file_bytes, name);
      return start;
    } catch (const HeaderCutShort&) {
      if (wanted >= file_bytes || wanted > 256 * kMebibyte) throw;
    }
  }
}

}  // namespace dyno
