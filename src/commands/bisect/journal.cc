#include "commands/bisect/journal.h"

#include <fstream>
#include <nlohmann/json.hpp>

#include "base/json.h"
#include "base/secrets.h"
#include "base/text.h"

namespace dyno::bisect {
namespace {

// Gives nothing for a line that a killed bisect left unfinished.
std::optional<TimedRound> read_round(const std::string& line, const std::string& title) {
  try {
    const Json json = parse_json(line);
    if (json.at("title") != title) return std::nullopt;
    TimedRound round{.device = json.at("device"),
                     .threads = json.at("threads"),
                     .kv_type = json.at("kv_type"),
                     .is_remote = json.at("remote"),
                     .failure = json.at("failure")};
    json.at("speeds").get_to(round.speeds);
    if (json.contains("warning")) {
      round.disturbance = {OpenEnum<WarningCode>::parse(text_in(json, "warning")),
                           text_in(json, "message")};
    }
    return round;
  } catch (const Json::exception&) {
    return std::nullopt;
  }
}

}  // namespace

Journal::Journal(Path file) : file_(std::move(file)) {
  const std::string text = read_file(file_).value_or("");
  for (const std::string_view line : split(text, '\n')) {
    if (!line.empty()) kept_.emplace_back(line);
  }
}

TimedRound Journal::take(const std::string& title, const std::function<TimedRound()>& measure) {
  if (next_ < kept_.size()) {
    if (const std::optional<TimedRound> round = read_round(kept_[next_], title)) {
      ++next_;
      return *round;
    }
    kept_.resize(next_);
  }
  TimedRound round = measure();
  if (!std::exchange(has_appended_, true)) write_file_atomically(file_, join(kept_, "\n") + "\n");
  Json json = {{"title", title},
               {"speeds", round.speeds},
               {"device", round.device},
               {"threads", round.threads},
               {"kv_type", round.kv_type},
               {"remote", round.is_remote},
               {"failure", without_secrets(round.failure)}};
  if (round.disturbance) {
    json.update(
        {{"warning", round.disturbance->code.name()}, {"message", round.disturbance->message}});
  }
  std::ofstream file(file_, std::ios::app);
  if (!(file << to_text(json) << '\n' << std::flush)) throw_unwritable(file_, errno);
  return round;
}

void Journal::close() {
  std::error_code ignored;
  std::filesystem::remove(file_, ignored);
}

}  // namespace dyno::bisect
