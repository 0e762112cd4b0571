#include "hardware/load.h"

#include <unistd.h>

#include "results/run.h"
#include "store/old_runs.h"
#include "store/result_store.h"
#include "support/recording_reporter.h"
#include "support/support.h"

namespace dyno::test {
namespace {

constexpr int kOwnProcess = 10;

struct FakeProcess {
  int id;
  int parent;
  double cpu_seconds;
  const char* group = "0::/ours\n";
};

// The machine's CPUs have been busy for as long as all these processes, and `unseen_seconds` more.
LoadReading reading_of(const TemporaryFolder& root, const std::vector<FakeProcess>& processes,
                       double unseen_seconds = 0) {
  Activity activity{.busy_seconds = unseen_seconds};
  root.write("proc/self/cgroup", "0::/ours\n");
  root.write(fmt::format("proc/{}/stat", kOwnProcess), "10 (us) R 1 0 0 0 0 0 0 0 0 0 0 0 0 0\n");
  for (const auto& [id, parent, cpu_seconds, group] : processes) {
    root.write(fmt::format("proc/{}/stat", id),
               fmt::format("{} (a) name) S {} 0 0 0 0 0 0 0 0 0 {:.0f} 0 0 0 20\n", id, parent,
                           cpu_seconds * static_cast<double>(sysconf(_SC_CLK_TCK))));
    root.write(fmt::format("proc/{}/cgroup", id), group);
    activity.busy_seconds += cpu_seconds;
  }
  return {activity, ProcessTable(root.path()), kOwnProcess};
}

// Over ten seconds on two CPUs, in which each process went from nothing to its given time.
std::string verdict_on(std::vector<FakeProcess> processes, Workers::Kind kind,
                       const ProcessIds& listeners = {}, double unseen_seconds = 0) {
  const TemporaryFolder earlier;
  const TemporaryFolder later;
  const LoadReading after = reading_of(later, processes, unseen_seconds);
  for (FakeProcess& process : processes) process.cpu_seconds = 0;
  const OtherLoad load =
      load_beside_work(reading_of(earlier, processes), after, 10, kind, listeners);
  return judge_load(load, 2, 0.2).value_or(Warning{}).code.name();
}

TEST(LoadTest, OurOwnDescendantsAreNoLoad) {
  using enum Workers::Kind;
  EXPECT_EQ(verdict_on({{11, 10, 9}, {12, 11, 9}, {50, 1, 1}}, kOurChildren), "");
  EXPECT_EQ(verdict_on({{11, 10, 9}, {50, 1, 5}}, kOurChildren), "other-load");
  EXPECT_EQ(verdict_on({{11, 10, 9}}, kOurChildren, {}, 5), "other-load");
  EXPECT_EQ(verdict_on({{50, 1, 19}}, kRemote), "");
}

TEST(LoadTest, AServersProcessesAreOursAndAnyOthersAreLoad) {
  using enum Workers::Kind;
  EXPECT_EQ(verdict_on({{20, 1, 3}, {21, 20, 15}}, kLocalServer, {20}), "");
  EXPECT_EQ(verdict_on({{20, 1, 1}, {21, 20, 5}, {50, 1, 9}}, kLocalServer, {20}), "other-load");
  // Behind a proxy, or under another user, the engine is known only as the busiest service.
  const char* container = "0::/container\n";
  const std::vector<FakeProcess> proxied{
      {19, 1, 0.1}, {20, 1, 3, container}, {21, 1, 11, container}};
  EXPECT_EQ(verdict_on(proxied, kLocalServer, {19}), "");
  std::vector<FakeProcess> beside_a_build = proxied;
  beside_a_build.push_back({50, 1, 5});
  EXPECT_EQ(verdict_on(beside_a_build, kLocalServer, {19}), "other-load");
}

TEST(LoadTest, AServerThatWorksWhileWeAreIdleHasOtherClients) {
  const TemporaryFolder earlier;
  const TemporaryFolder later;
  const OtherLoad load = load_while_idle(reading_of(earlier, {{20, 1, 0}, {21, 20, 7}}),
                                         reading_of(later, {{20, 1, 0}, {21, 20, 7.3}}), 0.2, {20});
  EXPECT_EQ(judge_load(load, 2, 0.2).value().code, WarningCode::kServerBusy);
}

TEST(LoadTest, HeavyStealAndSwappingSpoilASample) {
  EXPECT_FALSE(judge_load({.seconds = 10, .stolen_seconds = 1, .swapped_pages = 100}, 2, 0.2));
  EXPECT_EQ(judge_load({.seconds = 10, .stolen_seconds = 5}, 2, 0.2).value().code,
            WarningCode::kCpuSteal);
  EXPECT_EQ(judge_load({.seconds = 10, .swapped_pages = 1e5}, 2, 0.2).value().code,
            WarningCode::kSwapping);
}

TEST(LoadTest, NoLoadExceedsAToleranceOfAllTheCpus) {
  EXPECT_FALSE(judge_load({.seconds = 0.2, .cpu_seconds = 0.43}, 2, 2));
  EXPECT_TRUE(judge_load({.seconds = 0.2, .cpu_seconds = 0.43}, 2, 1.9));
}

TEST(LoadTest, FindsTheProcessThatListensOnAPort) {
  const TemporaryFolder root;
  root.write(
      "proc/net/tcp",
      "  sl  local_address rem_address   st tx_queue rx_queue tr uid timeout inode\n"
      "   0: 0100007F:2CAA 00000000:0000 0A 00000000:00000000 00:00000000 0     0  0 777 1\n"
      "   1: 0100007F:2CAA 0100007F:9000 01 00000000:00000000 00:00000000 0     0  0 888 1\n");
  for (const auto& [process, inode] : {std::pair{20, 777}, {21, 888}}) {
    const Path folder = root.path() / fmt::format("proc/{}/fd", process);
    std::filesystem::create_directories(folder);
    std::filesystem::create_symlink(fmt::format("socket:[{}]", inode), folder / "3");
  }
  const ProcessTable table = reading_of(root, {{20, 1, 0}, {21, 1, 0}}).processes;
  EXPECT_THAT(table.listeners_on(11434), ElementsAre(20));
  EXPECT_TRUE(table.listeners_on(8080).empty());
}

TEST(LoadTest, AnOldRunCountsAsCheckedOnlyIfAllItsBackendsWereOurChildren) {
  const Result ours{.label = "cpu", .test = TestName::parse("tg8"), .metrics = {{"ran_on", "cpu"}}};
  Result server = ours;
  server.label = "ollama";
  Result warned = ours;
  warned.warnings = {{WarningCode::kOtherLoad, ""}};
  const auto first_after_check = [](std::vector<Result> results) {
    results.push_back({.label = "cpu", .test = FixedTest::kMemory});
    dyno::Run run{.results = std::move(results)};
    record_whole_run_load_check(run);
    return run.results.front();
  };
  EXPECT_TRUE(first_after_check({ours}).had_load_checked());
  EXPECT_FALSE(first_after_check({ours}).is_disturbed());
  EXPECT_FALSE(first_after_check({ours, server}).had_load_checked());
  EXPECT_TRUE(first_after_check({warned}).is_disturbed());
}

TEST(LoadTest, AnOldRunWasNotCheckedEvenIfItsServerFailedLater) {
  const auto was_checked = [](const std::string& backend, Status status) {
    const TemporaryFolder folder;
    RecordingReporter reporter;
    ResultStore store(folder.path() / "results.sqlite", reporter);
    dyno::Run run{.id = "old"};
    run.set_results({{.kind = ResultKind::kBench,
                      .label = "cpu",
                      .test = TestName::parse("tg8"),
                      .metrics = {{"ran_on", "cpu"}}},
                     {.kind = ResultKind::kBench, .label = "cpu", .test = FixedTest::kMemory},
                     {.kind = ResultKind::kBench,
                      .backend = backend,
                      .label = backend,
                      .test = TestName::parse("tg8"),
                      .status = status}});
    store.save(run);
    return store.latest_speeds(100, [](const dyno::Run&) { return true; }).at(0).had_load_checked();
  };
  EXPECT_FALSE(was_checked("ollama", Status::kError));
  EXPECT_FALSE(was_checked("openai", Status::kTimeout));
  EXPECT_TRUE(was_checked("ollama", Status::kUnavailable));
  EXPECT_TRUE(was_checked("llama-bench", Status::kError)) << "it finished no round";
}

}  // namespace
}  // namespace dyno::test
