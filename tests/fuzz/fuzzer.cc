// libFuzzer's entry points. Run as: DYNO_FUZZ_TARGET=NAME fuzzer CORPUS [-FLAG=VALUE]...
#include <cstdlib>

#include "base/os/environment.h"
#include "base/os/files.h"
#include "base/random.h"
#include "fuzz/targets.h"

namespace dyno::fuzz {
namespace {

const Target& chosen_target() {
  const std::string name = environment_variable("DYNO_FUZZ_TARGET");
  for (const Target* target : kTargets) {
    if (name == target->name) return *target;
  }
  fmt::print(stderr, "Set DYNO_FUZZ_TARGET to the name of a target in tests/fuzz.\n");
  std::exit(2);
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): the names are libFuzzer's.
extern "C" int LLVMFuzzerInitialize(const int* count, char*** words) {
  const std::vector<std::string> seeds = chosen_target().seeds();
  if (*count < 2 || !std::filesystem::is_directory((*words)[1])) return 0;
  for (size_t index = 0; index < seeds.size(); ++index) {
    write_file_atomically(Path((*words)[1]) / fmt::format("seed-{}", index), seeds[index]);
  }
  return 0;
}

extern "C" size_t LLVMFuzzerMutate(uint8_t* bytes, size_t size, size_t room);

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* bytes, size_t size, size_t room, unsigned seed) {
  Random random(seed);
  const std::string changed =
      random.below(4) > 0
          ? ""
          : with_number_replaced({bytes, bytes + size}, random.next() % (size + 1),
                                 kEdgeNumbers[random.next() % std::size(kEdgeNumbers)]);
  if (changed.empty() || changed.size() > room) return LLVMFuzzerMutate(bytes, size, room);
  std::copy(changed.begin(), changed.end(), bytes);
  return changed.size();
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* bytes, size_t size) {
  static const Target& target = chosen_target();
  target.accepts({reinterpret_cast<const char*>(bytes), size});
  return 0;
}
// NOLINTEND(readability-identifier-naming)

}  // namespace dyno::fuzz
