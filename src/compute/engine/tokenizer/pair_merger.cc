#include "compute/engine/tokenizer/pair_merger.h"

#include <queue>
#include <tuple>

#include "base/text.h"

namespace dyno {

std::vector<std::string_view> merge_pairs(std::string_view text, const MergeCost& cost) {
  struct Piece {
    std::string_view text;  // This is empty once the piece has joined its left neighbour.
    int previous;
    int next;
  };
  std::vector<Piece> pieces;
  while (!text.empty()) {
    const int index = static_cast<int>(pieces.size());
    pieces.push_back({text.substr(0, utf8_length(text[0])), index - 1, index + 1});
    text.remove_prefix(pieces.back().text.size());
  }
  const int end = static_cast<int>(pieces.size());

  // A candidate holds the cost of a merge, its left piece, and the length after merging.
  using Candidate = std::tuple<double, int, size_t>;
  std::priority_queue<Candidate, std::vector<Candidate>, std::greater<>> candidates;
  const auto offer = [&](int left) {
    if (left < 0 || pieces[left].next == end) return;
    const std::string_view right = pieces[pieces[left].next].text;
    if (const auto price = cost(pieces[left].text, right)) {
      candidates.emplace(*price, left, pieces[left].text.size() + right.size());
    }
  };
  for (int left = 0; left < end; ++left) offer(left);
  while (!candidates.empty()) {
    const auto [price, index, length] = candidates.top();
    candidates.pop();
    Piece& left = pieces[index];
    // Pieces only grow, so another length means that one of the two has changed since the offer.
    if (left.text.empty() || left.next == end ||
        left.text.size() + pieces[left.next].text.size() != length) {
      continue;
    }
    left.text = {left.text.data(), length};
    pieces[left.next].text = {};
    left.next = pieces[left.next].next;
    if (left.next != end) pieces[left.next].previous = index;
    offer(left.previous);
    offer(index);
  }

  std::vector<std::string_view> merged;
  for (int index = 0; index != end; index = pieces[index].next) {
    merged.push_back(pieces[index].text);
  }
  return merged;
}

}  // namespace dyno
