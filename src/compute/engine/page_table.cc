#include "compute/engine/page_table.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "base/error.h"
#include "compute/kernels/kernel_set.h"

namespace dyno {

PageTable::PageTable(int sequences, int context, int window, int batch_tokens)
    : window_(window),
      max_pages_(divide_up(context, kCacheBlockPositions)),
      sequences_(static_cast<size_t>(sequences)) {
  // A window may start anywhere in a page, so it needs one page more.
  if (window > 0) {
    max_pages_ = std::min(max_pages_, divide_up(window + batch_tokens, kCacheBlockPositions) + 1);
  }
  if (int64_t{max_pages_} * sequences > INT32_MAX / kCacheBlockPositions) {
    throw Error("a KV cache cannot hold {} sequences of {} tokens. Ask for less.", sequences,
                context);
  }
}

int PageTable::cache_positions() const {
  return max_pages_ * static_cast<int>(sequences_.size()) * kCacheBlockPositions;
}

const int* PageTable::pages(int sequence) const {
  return is_contiguous() ? nullptr : sequences_[sequence].pages.data();
}

void PageTable::extend(int sequence, int end) {
  auto& [pages, first_held] = sequences_[sequence];
  while (std::ssize(pages) * kCacheBlockPositions < end) {
    if (std::ssize(pages) - first_held == max_pages_) free_pages_.push_back(pages[first_held++]);
    if (free_pages_.empty()) free_pages_.push_back(untouched_page_++);
    pages.push_back(free_pages_.back());
    free_pages_.pop_back();
  }
}

bool PageTable::can_rewind(int sequence, int position) const {
  return position == 0 || std::max(0, position + 1 - window_) >=
                              sequences_[sequence].first_held * kCacheBlockPositions;
}

void PageTable::truncate(int sequence, int position) {
  auto& [pages, first_held] = sequences_[sequence];
  const int kept = divide_up(position, kCacheBlockPositions);
  for (; std::ssize(pages) > kept; pages.pop_back()) {
    if (std::ssize(pages) > first_held) free_pages_.push_back(pages.back());
  }
  first_held = std::min(first_held, kept);
}

}  // namespace dyno
