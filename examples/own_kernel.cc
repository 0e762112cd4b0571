// This example tunes the tile size of a matrix transpose, a kernel that is not part of llm-dyno.
// Usage: own_kernel PROFILE_FOLDER. The second run finds the plan in the profile.
#include <dyno/tuner.h>

#include <algorithm>
#include <chrono>
#include <iostream>
#include <numeric>
#include <thread>

namespace {

constexpr int64_t kSize = 1024;

void transpose(const std::vector<float>& source, std::vector<float>& target, int64_t tile) {
  for (int64_t top = 0; top < kSize; top += tile) {
    for (int64_t left = 0; left < kSize; left += tile) {
      for (int64_t row = top; row < top + tile; ++row) {
        for (int64_t column = left; column < left + tile; ++column) {
          target[column * kSize + row] = source[row * kSize + column];
        }
      }
    }
  }
}

bool is_transpose(const std::vector<float>& source, const std::vector<float>& target) {
  for (int64_t index = 0; index < kSize * kSize; ++index) {
    if (target[index] != source[index % kSize * kSize + index / kSize]) return false;
  }
  return true;
}

}  // namespace

int main(int count, char** words) {
  if (count != 2) {
    std::cerr << "Usage: own_kernel PROFILE_FOLDER\n";
    return 2;
  }
  std::vector<float> source(kSize * kSize);
  std::iota(source.begin(), source.end(), 0.0F);
  std::vector<float> target(source.size());

  // The first candidate is the heuristic, which is used unless another is clearly faster.
  std::vector<dyno::Plan> candidates;
  for (const int64_t tile : {1024, 4, 8, 16, 32, 64}) {
    candidates.push_back({"tiles", {{"size", tile}}});
  }
  const auto run = [&](const dyno::Plan& plan) {
    transpose(source, target, plan.parameters.at("size"));
  };
  const auto is_correct = [&](const dyno::Plan& plan) {
    std::fill(target.begin(), target.end(), -1.0F);
    run(plan);
    return is_transpose(source, target);
  };
  const auto sample_seconds = [&](const dyno::Plan& plan) {
    const auto start = std::chrono::steady_clock::now();
    run(plan);
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  };
  const auto knows = [&](const dyno::Plan& plan) {
    return std::count(candidates.begin(), candidates.end(), plan) > 0;
  };

  // Change kernel_set whenever you edit the kernel, so that its old plans are no longer used.
  dyno::Tuner tuner({.name = "example",
                     .cores = static_cast<int>(std::thread::hardware_concurrency()),
                     .threads = 1,
                     .kernel_set = "transpose 1"},
                    {.folder = words[1]});
  const dyno::Request request = dyno::CustomRequest{"transpose", {{"size", kSize}}};
  if (tuner.lookup(request, candidates.front(), knows).source == dyno::PlanSource::kHeuristic) {
    tuner.tune(request, [&] { return dyno::Trial{candidates, is_correct, sample_seconds}; });
  }
  tuner.finish_startup();

  const dyno::Choice choice = tuner.lookup(request, candidates.front(), knows);
  const char* const sources[] = {"heuristic", "explicit", "measured at startup",
                                 "measured and cached"};
  std::cout << dyno::describe(request) << ": " << dyno::describe(choice.plan) << " ("
            << sources[static_cast<int>(choice.source)] << ")\n";
  if (const auto finding = tuner.finding(request)) {
    std::cout << finding->gain << " times the heuristic's speed\n";
  }
  return is_correct(choice.plan) ? 0 : 1;
}
