#pragma once

#include <vector>

namespace dyno {

// Where each sequence's blocks of positions lie in a cache that all of them share. Layers with the
// same window have the same table. With a window, a sequence reuses the pages that fall behind it.
class PageTable {
 public:
  PageTable(int sequences, int context, int window, int batch_tokens);

  // Whether block i of the one sequence is always page i.
  bool is_contiguous() const { return sequences_.size() == 1 && window_ == 0; }
  int cache_positions() const;

  // By block. Null if it is contiguous.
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
    int first_held = 0;  // The pages before it have been reused.
  };

  int window_;
  int most_pages_;  // Of one sequence.
  std::vector<Sequence> sequences_;
  std::vector<int> free_pages_;
  int untouched_page_ = 0;  // Freed pages go first, so that memory is touched only as needed.
};

}  // namespace dyno
