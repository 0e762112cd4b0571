#include "base/echoed_secret.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <map>
#include <optional>
#include <unordered_set>
#include <vector>

#include "base/text.h"

namespace dyno {
namespace {

// Any run of this many characters of a secret is hidden, which covers a copy that a server cut
// short. A shorter run could be an ordinary word, as in the key "sk-no-key-required".
constexpr size_t kFragmentLength = 12;
// An encoded secret, or the start of a secret at the very end of a text, is hidden only if it has
// at least this many characters.
constexpr size_t kShortestEvidence = 6;
// A secret is still found after it has been escaped this many times over.
constexpr int kEscapeLayers = 3;

struct Escape {
  char character;
  size_t length;
};

// Reads `prefix`, then a byte's value in exactly `digits` digits. With `digits` 0, it reads any
// number of digits and a semicolon.
std::optional<Escape> numeric_escape(std::string_view text, std::string_view prefix, int base,
                                     size_t digits) {
  constexpr size_t kMaxDigits = 8;
  if (!text.starts_with(prefix)) return std::nullopt;
  const std::string_view field = text.substr(prefix.size(), digits > 0 ? digits : kMaxDigits);
  unsigned char value = 0;
  const auto [end, error] = std::from_chars(field.begin(), field.end(), value, base);
  const auto read = static_cast<size_t>(end - field.begin());
  if (error != std::errc() || (digits > 0 ? read != digits : field.substr(read, 1) != ";")) {
    return std::nullopt;
  }
  return Escape{static_cast<char>(value), prefix.size() + read + (digits > 0 ? 0 : 1)};
}

std::optional<Escape> leading_escape(std::string_view text) {
  constexpr std::array<std::pair<std::string_view, char>, 14> kNamed{{{"\\\"", '"'},
                                                                      {"\\'", '\''},
                                                                      {"\\\\", '\\'},
                                                                      {"\\/", '/'},
                                                                      {"\\n", '\n'},
                                                                      {"\\r", '\r'},
                                                                      {"&amp;", '&'},
                                                                      {"&lt;", '<'},
                                                                      {"&gt;", '>'},
                                                                      {"&quot;", '"'},
                                                                      {"&apos;", '\''},
                                                                      {"&sol;", '/'},
                                                                      {"&plus;", '+'},
                                                                      {"&equals;", '='}}};
  if (text.front() != '%' && text.front() != '\\' && text.front() != '&') return std::nullopt;
  for (const auto& [spelling, character] : kNamed) {
    if (text.starts_with(spelling)) return Escape{character, spelling.size()};
  }
  for (const std::optional<Escape>& escape :
       {numeric_escape(text, "%", 16, 2), numeric_escape(text, "\\u", 16, 4),
        numeric_escape(text, "\\x", 16, 2), numeric_escape(text, "&#x", 16, 0),
        numeric_escape(text, "&#X", 16, 0), numeric_escape(text, "&#", 10, 0)}) {
    if (escape) return escape;
  }
  return std::nullopt;
}

// Calls visit(character, start, length) for each character of `text` with one layer of escapes
// removed. Line breaks are passed over, because base64 is often wrapped.
template <class Visit>
void for_each_unescaped(std::string_view text, Visit visit) {
  for (size_t start = 0; start < text.size();) {
    const Escape next = leading_escape(text.substr(start)).value_or(Escape{text[start], 1});
    if (next.character != '\n' && next.character != '\r') visit(next.character, start, next.length);
    start += next.length;
  }
}

std::string unescaped(std::string_view text) {
  std::string plain;
  for_each_unescaped(text, [&](char character, size_t, size_t) { plain += character; });
  return plain;
}

// Returns the base64 digits that depend on `secret` alone when `offset` other bytes come before it.
// They are encoded here because an engine-only build has no OpenSSL.
std::string base64_digits(std::string_view secret, size_t offset) {
  constexpr std::string_view kDigits =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string digits;
  for (size_t bit = 2 * (2 * offset % 3); bit + 6 <= 8 * secret.size(); bit += 6) {
    const unsigned pair = static_cast<unsigned char>(secret[bit / 8]) << 8U |
                          static_cast<unsigned char>(secret[(bit + 5) / 8]);
    digits += kDigits[pair >> (10 - bit % 8) & 63U];
  }
  return digits;
}

// The spellings are in lower case, since an echo in either case gives most of a secret away.
std::vector<std::string> spellings_of(std::string_view secret) {
  std::string hex;
  for (const unsigned char byte : secret) hex += fmt::format("{:02x}", byte);
  // Unescaping a text also unescapes any part of the secret that looks like an escape.
  std::vector<std::string> spellings{hex, unescaped(secret), replace_all(secret, " ", "+")};
  for (size_t offset = 0; offset < 3; ++offset) {
    const std::string digits = base64_digits(secret, offset);
    spellings.push_back(digits);
    spellings.push_back(replace_all(replace_all(digits, "+", "-"), "/", "_"));
  }
  std::erase_if(spellings, [](const std::string& one) { return one.size() < kShortestEvidence; });
  spellings.emplace_back(secret);
  for (std::string& spelling : spellings) spelling = to_lower(spelling);
  return spellings;
}

// Marks the characters of `text` that belong to one of the spellings.
std::vector<bool> mark_spellings(std::string_view text, const std::vector<std::string>& spellings) {
  std::vector<bool> marks(text.size());
  const auto mark = [&](size_t start, size_t length) {
    std::fill_n(marks.begin() + static_cast<ptrdiff_t>(start), length, true);
  };
  std::map<size_t, std::unordered_set<std::string_view>> fragments_by_length;
  for (const std::string_view spelling : spellings) {
    const size_t length = std::min(spelling.size(), kFragmentLength);
    for (size_t start = 0; start + length <= spelling.size(); ++start) {
      fragments_by_length[length].insert(spelling.substr(start, length));
    }
    for (size_t kept = kShortestEvidence; kept < length; ++kept) {
      if (text.ends_with(spelling.substr(0, kept))) mark(text.size() - kept, kept);
    }
  }
  for (const auto& [length, fragments] : fragments_by_length) {
    for (size_t start = 0; start + length <= text.size(); ++start) {
      if (fragments.contains(text.substr(start, length))) mark(start, length);
    }
  }
  return marks;
}

std::vector<bool> mark_under_escapes(std::string_view text,
                                     const std::vector<std::string>& spellings, int layers) {
  std::vector<bool> marks = mark_spellings(to_lower(text), spellings);
  if (layers == 0) return marks;
  const std::string plain = unescaped(text);
  if (plain.size() == text.size()) return marks;
  const std::vector<bool> plain_marks = mark_under_escapes(plain, spellings, layers - 1);
  auto plain_mark = plain_marks.begin();
  for_each_unescaped(text, [&](char, size_t start, size_t length) {
    if (*plain_mark++) std::fill_n(marks.begin() + static_cast<ptrdiff_t>(start), length, true);
  });
  return marks;
}

}  // namespace

std::string redacted(std::string text, std::string_view secret) {
  if (secret.empty()) return text;
  const std::vector<bool> marks = mark_under_escapes(text, spellings_of(secret), kEscapeLayers);
  std::string shown;
  for (size_t index = 0; index < text.size(); ++index) {
    if (!marks[index]) {
      shown += text[index];
    } else if (index == 0 || !marks[index - 1]) {
      shown += "[key]";
    }
  }
  return shown;
}

}  // namespace dyno
