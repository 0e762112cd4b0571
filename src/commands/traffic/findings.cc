// The advice that ends a `traffic` run.
#include <numeric>

#include "base/text.h"
#include "base/units.h"
#include "commands/traffic/load_record.h"

namespace dyno::traffic {
namespace {

std::string limits_text(const Limits& limits) {
  std::vector<std::string> parts;
  if (limits.max_ttft_seconds) {
    parts.push_back(fmt::format("start within {:g} s", *limits.max_ttft_seconds));
  }
  if (limits.min_speed) {
    parts.push_back(fmt::format("run at {:g} tok/s or more", *limits.min_speed));
  }
  return join(parts, " and ");
}

std::string misses_text(const Load& load, const Figures& all) {
  std::vector<std::string> parts;
  for (const auto& [count, what] : {std::pair{all.slow_to_start, "started too late"},
                                    {all.slow_to_write, "ran too slowly"},
                                    {all.failed, "failed"}}) {
    if (count > 0) parts.push_back(fmt::format("{} {}", count, what));
  }
  return fmt::format("At {}, of {} requests {}.", load.text(), all.requests, join(parts, ", "));
}

bool exceeds_slots(const Load& load, const ServerRoom& room) {
  return !load.is_rate() && room.slots && load.users() > *room.slots;
}

std::string capacity_text(const BackendRecord& record, const Capacity& capacity,
                          const Limits& limits) {
  std::string text =
      capacity.load.level == 0
          ? fmt::format("At no load that was tried do 9 in 10 replies {}.", limits_text(limits))
          : fmt::format("It holds {}{}{}: 9 in 10 replies {}.",
                        capacity.is_lower_bound ? "at least " : "", capacity.load.text(),
                        capacity.is_confirmed ? ", confirmed on fresh requests" : "",
                        limits_text(limits));
  const auto next = record.loads.upper_bound(capacity.load);
  if (next == record.loads.end() || next->second.pooled.good == next->second.pooled.requests) {
    return text;
  }
  text += " " + misses_text(next->first, next->second.pooled);
  if (exceeds_slots(next->first, record.room) && next->second.pooled.slow_to_start > 0) {
    text += fmt::format(" Users wait for its {} slots; try more with -np.",
                        record.room.slots.value_or(0));
  }
  return text;
}

std::string cache_text(const Load& load, const Figures& all, const ServerRoom& room) {
  const CacheLoss& loss = all.cache_loss;
  const double waited_seconds =
      1e-3 * std::accumulate(all.later_ttft_ms.begin(), all.later_ttft_ms.end(), 0.0);
  const bool is_alone = !load.is_rate() && load.users() == 1;
  const char* remedy = "Give it more context, or more room for idle prompts (--cache-ram).";
  if (is_alone) {
    remedy =
        "Check that its prompt cache is on. A recurrent or sliding-window model also loses it "
        "when the chat template rewrites earlier turns.";
  } else if (!room.slots || exceeds_slots(load, room)) {
    remedy = "Give it a slot for each conversation (-np, or OLLAMA_NUM_PARALLEL).";
  }
  return fmt::format(
      "At {}, the prompt cache {} on {} of {} later turns. Each ran about {:.0f} tokens again, "
      "for {} s, which is {:.0f}% of all waiting on later turns. {}",
      load.text(), loss.is_inferred ? "seems, by the times, to have been lost" : "was lost",
      loss.turns, all.later_ttft_ms.size(), loss.tokens / loss.turns,
      format_number(loss.seconds / loss.turns), 100 * loss.seconds / waited_seconds, remedy);
}

}  // namespace

std::vector<Advice> advise_on_traffic(const std::string& label, const BackendRecord& record,
                                      const Limits& limits) {
  std::vector<Advice> advice;
  for (const auto& [load, one] : record.loads) {
    if (one.disturbance) return {};
  }
  if (record.capacity) {
    advice.push_back(
        {AdviceCode::kCapacity, label, capacity_text(record, *record.capacity, limits)});
  }
  if (const std::optional<Load> knee = find_knee(record)) {
    advice.push_back({AdviceCode::kKnee, label,
                      fmt::format("Beyond {}, more load adds more to the wait than to the "
                                  "throughput.",
                                  knee->text())});
  }
  for (const auto& [load, one] : record.loads) {
    // A single slow turn is too little to infer a loss from.
    if (one.pooled.cache_loss.turns < (one.pooled.cache_loss.is_inferred ? 2 : 1)) continue;
    advice.push_back({AdviceCode::kLostCache, label, cache_text(load, one.pooled, record.room)});
    break;
  }
  return advice;
}

}  // namespace dyno::traffic
