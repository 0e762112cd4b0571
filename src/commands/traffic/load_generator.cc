#include "commands/traffic/load_generator.h"

#include <algorithm>
#include <deque>
#include <map>

#include "base/os/interrupt.h"
#include "base/os/resources.h"
#include "base/random.h"
#include "base/text.h"

namespace dyno::traffic {
namespace {

constexpr double kLongestPollSeconds = 0.2;
// Writing a request delays the reading of replies, so only this many are written between two reads.
constexpr int kMaxStartsAtOnce = 4;
constexpr double kOwnershipCheckSeconds = 5;
constexpr int kSpareFiles = 64;

// A conversation under way, and the user who holds it.
struct Session {
  int user = 0;
  int conversations_begun = 0;
  Conversation conversation{};
  Json history = Json::array();
  int turn = 0;
  uint64_t seed = 0;
  std::optional<double> previous_prompt_tokens{};

  bool is_over() const { return turn == std::ssize(conversation.turns); }
};

struct Flight {
  Session* session;
  SentRequest record;
  ReplyStream stream;
  HttpExchange exchange;
};

class LoadGenerator {
 public:
  LoadGenerator(ServerApi& api, const Scenario& scenario, const TrialPlan& plan, const Draw& draw)
      : api_(api),
        scenario_(scenario),
        plan_(plan),
        draw_(draw),
        pool_(allow_open_files(kMaxUsers + kSpareFiles) - kSpareFiles) {}

  TrialLog run(const std::function<void(size_t)>& on_progress) {
    schedule();
    while (!due_.empty() || !flights_.empty()) {
      throw_if_interrupted();
      if (elapsed() > plan_.abort_seconds) {
        abort();
        break;
      }
      for (int started = 0; started < kMaxStartsAtOnce && seconds_to_next() <= 0; ++started) {
        start_next();
      }
      const std::vector<HttpExchange*> ended =
          pool_.poll(std::min(kLongestPollSeconds, seconds_to_next()));
      for (HttpExchange* exchange : ended) {
        land(exchange, exchange->succeeded() ? "" : "the request failed: " + exchange->describe());
      }
      if (since_progress_.seconds() > 1) {
        on_progress(log_.requests.size());
        since_progress_ = {};
      }
    }
    log_.span.end = monotonic_seconds();
    // A rate's requests stand for the whole time over which they could have arrived.
    if (plan_.load.is_rate()) {
      log_.span.end = std::max(log_.span.end, log_.span.start + arrival_seconds());
    }
    return std::move(log_);
  }

 private:
  double elapsed() const { return monotonic_seconds() - log_.span.start; }
  double arrival_seconds() const { return plan_.count / plan_.load.level; }
  double seconds_to_next() const {
    return due_.empty() ? kLongestPollSeconds : due_.begin()->first - elapsed();
  }

  // Given their number, Poisson arrivals are spread uniformly. So the offered rate is exact.
  void schedule() {
    Random random(child_seed(draw_.trial, 0));
    const int users = plan_.load.users();
    for (int index = 0; index < (plan_.load.is_rate() ? plan_.count : users); ++index) {
      if (plan_.load.is_rate()) {
        due_.emplace(random.fraction() * arrival_seconds(), nullptr);
      } else {
        due_.emplace(plan_.joining_seconds * index / users,
                     &sessions_.emplace_back(Session{index}));
      }
    }
    log_.span.start = monotonic_seconds();
  }

  // An arrival is the next turn of the conversation that has waited longest, or else a new one.
  Session& session_for_arrival() {
    if (waiting_.empty()) {
      return sessions_.emplace_back(Session{static_cast<int>(sessions_.size())});
    }
    Session& session = *waiting_.front();
    waiting_.pop_front();
    return session;
  }

  void begin_conversation(Session& session) const {
    const int index = session.user + session.conversations_begun * plan_.load.users();
    session = {.user = session.user,
               .conversations_begun = session.conversations_begun + 1,
               .conversation = scenario_.write(plan_.size, {draw_.trial, index, draw_.salt}),
               .seed = child_seed(draw_.trial, index)};
  }

  void start_next() {
    const auto [due, own_session] = *due_.begin();
    due_.erase(due_.begin());
    Session& session = own_session != nullptr ? *own_session : session_for_arrival();
    if (session.is_over()) begin_conversation(session);
    // The check takes a moment, in which other replies would go unread.
    if (flights_.empty() || since_check_.seconds() > kOwnershipCheckSeconds) {
      api_.require_still_ours(Deadline(plan_.abort_seconds));
      since_check_ = {};
    }
    const Turn& turn = session.conversation.turns[session.turn];
    for (const Json& message : turn.messages) session.history.push_back(message);
    const std::vector<Json>& tools = session.conversation.tools;
    HttpRequest request = api_.chat_request(
        {session.history, tools.empty() ? Json() : Json(tools), turn.max_tokens,
         static_cast<int>(1 + child_seed(session.seed, session.turn) % 1'000'000'000)});
    // A user's request is due once it is written. An arrival is due when the schedule says so.
    const double now = monotonic_seconds();
    const double due_at = plan_.load.is_rate() ? log_.span.start + due : now;
    auto flight =
        std::make_unique<Flight>(Flight{&session,
                                        {session.turn,
                                         {.sent_at = due_at, .asked_tokens = turn.max_tokens},
                                         now - due_at,
                                         session.previous_prompt_tokens},
                                        api_.open_stream(),
                                        {std::move(request)}});
    flight->exchange.on_bytes = [stream = &flight->stream, due_at](std::string_view bytes) {
      stream->add(bytes, monotonic_seconds() - due_at);
    };
    HttpExchange& exchange = flight->exchange;
    flights_[&exchange] = std::move(flight);
    pool_.start(exchange);
  }

  void land(HttpExchange* exchange, const std::string& failure) {
    const std::unique_ptr<Flight> flight = std::move(flights_.extract(exchange).mapped());
    SentRequest& record = log_.requests.emplace_back(std::move(flight->record));
    Reply reply = flight->stream.finish(failure);
    reply.sent_at = record.reply.sent_at;
    reply.asked_tokens = record.reply.asked_tokens;
    if (!reply.failure.empty()) reply.end_time = monotonic_seconds() - reply.sent_at;
    move_on(*flight->session, reply, exchange->retry_after_seconds.value_or(0));
    reply.text.clear();
    reply.answer.clear();
    record.reply = std::move(reply);
  }

  // A failure ends its conversation, and the user goes on with their next one.
  void move_on(Session& session, const Reply& reply, double pause_seconds) {
    const std::vector<Json>& recorded = session.conversation.turns[session.turn].recorded_reply;
    // A model may have spent the whole reply on reasoning, which clients do not send back.
    const std::string answer =
        trim(reply.answer).empty() ? "Let me think about that." : reply.answer;
    session.history.push_back(recorded.empty() ? chat_message("assistant", answer)
                                               : recorded.front());
    session.previous_prompt_tokens = reply.prompt_tokens;
    if (++session.turn == std::ssize(session.conversation.turns) || !reply.failure.empty()) {
      session = {session.user, session.conversations_begun};
    }
    if (plan_.load.is_rate()) {
      if (!session.is_over()) waiting_.push_back(&session);
    } else if (!session.is_over() || session.conversations_begun < plan_.count) {
      const double next = elapsed() + pause_seconds;
      log_.was_stopped |= next >= plan_.stop_seconds;
      if (next < plan_.stop_seconds) due_.emplace(next, &session);
    }
  }

  // The exchanges stay alive until the pool has broken them off.
  void abort() {
    for (auto& [exchange, flight] : flights_) {
      SentRequest& record = log_.requests.emplace_back(flight->record);
      record.reply.end_time = monotonic_seconds() - record.reply.sent_at;
      record.reply.failure = fmt::format("it was unanswered when the trial ended, after {:.0f} s",
                                         plan_.abort_seconds);
    }
    for (size_t unsent = due_.size(); unsent > 0 && plan_.load.is_rate(); --unsent) {
      log_.requests.push_back({.reply = {.failure = "the trial ended before it could be sent"}});
    }
  }

  ServerApi& api_;
  const Scenario& scenario_;
  const TrialPlan& plan_;
  Draw draw_;
  std::deque<Session> sessions_;
  // These are the times at which requests are due. At a rate, they have no session yet.
  std::multimap<double, Session*> due_;
  std::deque<Session*> waiting_;
  std::map<const HttpExchange*, std::unique_ptr<Flight>> flights_;
  HttpPool pool_;
  TrialLog log_;
  Stopwatch since_check_;
  Stopwatch since_progress_;
};

}  // namespace

TrialLog generate_load(ServerApi& api, const Scenario& scenario, const TrialPlan& plan,
                       const Draw& draw, const std::function<void(size_t answered)>& on_progress) {
  return LoadGenerator(api, scenario, plan, draw).run(on_progress);
}

}  // namespace dyno::traffic
