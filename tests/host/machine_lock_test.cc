#include "measure/machine_lock.h"

#include <optional>

#include "base/os/environment.h"
#include "base/os/process.h"
#include "support/recording_reporter.h"
#include "support/support.h"

namespace dyno::test {
namespace {

class MachineLockTest : public testing::Test {
 protected:
  MachineLockTest() {
    set_environment_variable(kFileVariable, (folder / "lock").string());
    unset_environment_variable(kLockHeldVariable);
  }

  ~MachineLockTest() override {
    set_environment_variable(kFileVariable, earlier_file);
    set_environment_variable(kLockHeldVariable, earlier_held);
  }

  bool is_locked() const {
    return FileLock::on_existing(folder / "lock").try_lock(LockKind::kExclusive) ==
           LockAttempt::kHeldElsewhere;
  }

  static constexpr const char* kFileVariable = "LLM_DYNO_LOCK";
  std::string earlier_file = environment_variable(kFileVariable);
  std::string earlier_held = environment_variable(kLockHeldVariable);
  TemporaryFolder folder;
  RecordingReporter reporter;
  MachineLock lock{reporter};
};

TEST_F(MachineLockTest, IsHeldUntilTheLastHoldEnds) {
  for (int use = 0; use < 2; ++use) {
    std::optional<MachineLock::Held> first(lock.hold());
    std::optional<MachineLock::Held> second(lock.hold());
    first.reset();
    EXPECT_TRUE(is_locked());
    EXPECT_EQ(environment_variable(kLockHeldVariable), "1");
    second.reset();
    EXPECT_FALSE(is_locked());
    EXPECT_EQ(environment_variable(kLockHeldVariable), "");
  }
  EXPECT_THAT(reporter.notes, testing::IsEmpty());
}

TEST_F(MachineLockTest, LeavesAnInheritedLockAlone) {
  set_environment_variable(kLockHeldVariable, "1");
  {
    const MachineLock::Held held = lock.hold();
    EXPECT_FALSE(is_locked());
  }
  EXPECT_EQ(environment_variable(kLockHeldVariable), "1");
}

TEST_F(MachineLockTest, WarnsOnceIfItsFileCannotBeOpened) {
  set_environment_variable(kFileVariable, (folder.write("file", "") / "lock").string());
  for (int use = 0; use < 2; ++use) {
    const MachineLock::Held held = lock.hold();
    EXPECT_EQ(environment_variable(kLockHeldVariable), "");
  }
  EXPECT_THAT(reporter.warnings, ElementsAre(HasSubstr("cannot open")));
}

}  // namespace
}  // namespace dyno::test
