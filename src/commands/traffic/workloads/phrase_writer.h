#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/random.h"

namespace dyno::traffic {

// Writes text from the rules of phrases.txt, whose first lines describe their form. A rule goes
// through all its alternatives before it repeats one, since repeats flatter speculation.
class PhraseWriter {
 public:
  explicit PhraseWriter(uint64_t seed) : random_(seed) {}

  // The name of a rule must outlive this object, as a literal does.
  std::string write(std::string_view rule);
  // Repeats a rule, with `separator` between, and cuts the text to about `bytes`, where it best
  // divides.
  std::string fill(std::string_view rule, std::string_view separator, size_t bytes);

  // Makes each {{=rule}} choose again.
  void forget_choices() { kept_.clear(); }
  Random& random() { return random_; }

 private:
  std::string expand(std::string_view placeholder);

  Random random_;
  std::map<std::string_view, std::vector<std::string_view>> unused_;
  std::map<std::string_view, std::string> kept_;
};

}  // namespace dyno::traffic
