#pragma once

#include <vector>

namespace dyno {

// Maps each sequence's blocks of positions to the pages of a KV cache that all sequences share.
// With a sliding window, a sequence reuses the pages that fall behind the window.
class PageTable {
 public:
  PageTable(int sequences, int context, int window, int batch_tokens);

  // Whether block i of the one sequence is always page i.
  bool is_contiguous() const { return sequences_.size() == 1 && window_ == 0; }
  int cache_positions() const;

  // Returns the page of each block, or null if the table is contiguous.
  const int* pages(int sequence) const;

  // Gives pages to the positions before `end`, of which at most a batch are new.
  void extend(int sequence, int end);
  // Whether a token at `position` would still find all that it attends to.
  bool can_rewind(int sequence, int position) const;
  // Frees the pages that hold only `position` and later ones.
  void truncate(int sequence, int position);

 private:
  struct Sequence {
    std::vector<int> pages;
    int first_held = 0;  // The pages of the blocks before this one have been reused.
  };

  int window_;
  int max_pages_;  // One sequence holds at most this many pages.
  std::vector<Sequence> sequences_;
  std::vector<int> free_pages_;
  int untouched_page_ = 0;  // Freed pages are reused first, to touch no more memory than needed.
};

}  // namespace dyno
