#include "commands/traffic/server_trials.h"

#include <algorithm>
#include <random>

#include "backends/servers/reply_timing.h"
#include "base/error.h"
#include "base/random.h"

namespace dyno::traffic {
namespace {

// A request that fails may have been the one that brought the server down, whose log says more.
template <class Step>
auto explaining_crashes(ChatSession& session, const Step& step) {
  try {
    return step();
  } catch (const Error&) {
    session.require_running();
    throw;
  }
}

// A server's error may quote a conversation, so only the terminal sees it, and no stored result.
void keep_text_out_of(std::string& failure, bool is_shown, Reporter& reporter) {
  const size_t status = failure.find("HTTP ");
  const size_t quote = failure.find(": ", status == std::string::npos ? 0 : status);
  if (quote == std::string::npos) return;
  if (is_shown) reporter.warning(failure);
  failure.erase(quote);
}

}  // namespace

ServerTrials::ServerTrials(const Scenario& scenario, const ModelSource& source,
                           std::optional<int> context, Reporter& reporter)
    : scenario_(scenario),
      source_(source),
      context_(context),
      reporter_(reporter),
      seed_(uint64_t{std::random_device()()} << 32 | std::random_device()()) {}

Deadline ServerTrials::opening_deadline() const {
  const Workload pilot{.prompt_sizes = {512}, .generation_sizes = {16}};
  return Deadline(HangLimit(source_.header(), TensorType::kF16, std::nullopt).seconds_for(pilot));
}

Pilot ServerTrials::pilot(Backend& backend, Workload workload) {
  // Ollama shows its longest context only when it is asked for that much.
  constexpr int kPilotContext = 2048;
  workload.chat_context = backend.capabilities().is_private
                              ? kPilotContext
                              : context_.value_or(scenario_.full_context(Pilot().bytes_per_token));
  const Deadline deadline = opening_deadline();
  const Stopwatch stopwatch;
  const std::unique_ptr<ChatSession> session = backend.open_chat(workload, deadline);
  return explaining_crashes(*session, [&] {
    const Reply first = warm_up(session->api(), deadline);
    const double startup_seconds = stopwatch.seconds();
    Pilot found = run_pilot(*session, scenario_, first, child_seed(~seed_, ++sessions_), deadline);
    found.startup_seconds = startup_seconds;
    return found;
  });
}

Trial ServerTrials::run(Backend& backend, Workload workload, const TrialPlan& plan, uint64_t number,
                        const std::string& title) {
  if (!title.empty()) reporter_.progress(title);
  workload.chat_context = plan.size.context + plan.size.context / 8;
  workload.parallels = {plan.load.is_rate() ? kMaxUsers : plan.load.users()};
  const Deadline deadline = opening_deadline();
  const Stopwatch stopwatch;
  const std::unique_ptr<ChatSession> session = backend.open_chat(workload, deadline);
  const Reply first =
      explaining_crashes(*session, [&] { return warm_up(session->api(), deadline); });
  // A server that outlives the trial may have cached these conversations in an earlier one.
  const uint64_t salt = backend.capabilities().is_private ? 0 : child_seed(seed_, ~++sessions_);
  Trial trial{generate_load(session->api(), scenario_, plan, {child_seed(seed_, number), 0, salt},
                            [&](size_t answered) {
                              if (title.empty()) return;
                              reporter_.progress(fmt::format("{}, {} answered", title, answered));
                            }),
              session->setup()};
  bool any_failed = false;
  for (SentRequest& request : trial.log.requests) {
    if (!request.reply.failure.empty()) {
      if (scenario_.is_users_own()) keep_text_out_of(request.reply.failure, !any_failed, reporter_);
      any_failed = true;
    }
    drop_preamble({&request.reply, 1}, first);
  }
  if (any_failed) session->require_running();
  trial.seconds = stopwatch.seconds();
  return trial;
}

}  // namespace dyno::traffic
