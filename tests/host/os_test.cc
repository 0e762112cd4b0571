#include <netinet/in.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <cstring>

#include "base/os/calendar.h"
#include "base/os/child_process.h"
#include "base/os/environment.h"
#include "base/os/file_lock.h"
#include "base/os/local_port.h"
#include "base/os/output_file.h"
#include "base/os/process.h"
#include "base/os/shared_library.h"
#include "base/os/tcp_connection.h"
#include "base/os/wildcards.h"
#include "base/text.h"
#include "support/support.h"

namespace dyno::test {
namespace {

TEST(FileLockTest, SharedLocksCoexistAndExcludeAnExclusiveOne) {
  const TemporaryFolder folder;
  FileLock first = FileLock::on_existing(folder.path());
  FileLock second = FileLock::on_existing(folder.path());
  const FileLock third = FileLock::on_existing(folder.path());
  EXPECT_EQ(first.try_lock(LockKind::kShared), LockAttempt::kTaken);
  EXPECT_EQ(second.try_lock(LockKind::kShared), LockAttempt::kTaken);
  first.release();
  EXPECT_EQ(third.try_lock(LockKind::kExclusive), LockAttempt::kHeldElsewhere);
  second = FileLock();
  EXPECT_EQ(third.try_lock(LockKind::kExclusive), LockAttempt::kTaken);
}

TEST(FileLockTest, AMissingPathIsReportedAndNeverLooksHeld) {
  const TemporaryFolder folder;
  const FileLock lock = FileLock::on_existing(folder / "lock");
  EXPECT_EQ(lock.open_failure(), std::errc::no_such_file_or_directory);
  EXPECT_EQ(lock.try_lock(LockKind::kExclusive), LockAttempt::kUnsupported);
  EXPECT_TRUE(FileLock::on_lock_file(folder / "lock").is_open());
}

TEST(FileLockTest, APublicLockFileIsReadableByAllAndIsNeverALink) {
  namespace fs = std::filesystem;
  const TemporaryFolder folder;
  EXPECT_TRUE(FileLock::on_public_lock_file(folder / "lock").is_open());
  EXPECT_EQ(fs::status(folder / "lock").permissions(), fs::perms(0444));
  fs::create_symlink(folder / "lock", folder / "link");
  EXPECT_FALSE(FileLock::on_public_lock_file(folder / "link").is_open());
}

TEST(FileLockTest, APartialFileIsUnusedOnlyOnceItsWriterHasGone) {
  const TemporaryFolder folder;
  AtomicFile first(folder / "file");
  AtomicFile second(folder / "file");
  first.write("first");
  second.write("second");
  EXPECT_FALSE(FileLock::take_if_unused(folder / "file.partial-1").is_open());
  first.commit();
  EXPECT_EQ(read_file(folder / "file"), "first");
  EXPECT_TRUE(FileLock::take_if_unused(folder / "file").is_open());
}

TEST(OutputFileTest, AppendsAtTheEndEvenAfterTruncating) {
  const TemporaryFolder folder;
  const Path path = folder.write("log", "one two");
  const OutputFile file(path, OutputFile::Mode::kAppend);
  EXPECT_EQ(file.size(), 7);
  file.write("!");
  file.truncate(4);
  file.write("three");
  EXPECT_EQ(read_file(path), "one three");
  EXPECT_EQ(OutputFile(path, OutputFile::Mode::kTruncate).size(), 0);
  EXPECT_THAT(failure_of([&] { OutputFile(folder / "no/log", OutputFile::Mode::kAppend).size(); }),
              HasSubstr("no/log"));
}

TEST(ProcessTest, AChildInheritsVariablesAndIsGoneOnceItHasEnded) {
  set_environment_variable("DYNO_TEST_VARIABLE", "a=b");
  ChildProcess child({{"sh", "-c", "echo $DYNO_TEST_VARIABLE; echo $$; cat"}});
  unset_environment_variable("DYNO_TEST_VARIABLE");
  EXPECT_EQ(environment_variable("DYNO_TEST_VARIABLE"), "");
  const Deadline deadline(60);
  EXPECT_EQ(child.read_line(deadline), "a=b");
  const auto id =
      static_cast<int>(parse_integer(child.read_line(deadline).value_or("")).value_or(0));
  EXPECT_TRUE(process_exists(id));
  child.wait(deadline);
  EXPECT_FALSE(process_exists(id));
}

TEST(ProcessTest, ReplacingThisProcessReturnsWhyItFailed) {
  EXPECT_EQ(replace_process({"/no/such/program"}), std::errc::no_such_file_or_directory);
}

TEST(TcpConnectionTest, ExchangesBytesAndTellsSilenceFromTheEnd) {
  const int port = free_local_port();
  const Deadline deadline(60);
  EXPECT_FALSE(TcpConnection::open("127.0.0.1", port, deadline).has_value());

  const FileDescriptor listener(socket(AF_INET, SOCK_STREAM, 0));
  sockaddr_in place{};
  place.sin_family = AF_INET;
  place.sin_port = htons(port);
  place.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  ASSERT_EQ(bind(listener.number(), reinterpret_cast<sockaddr*>(&place), sizeof place), 0);
  ASSERT_EQ(listen(listener.number(), 1), 0);
  const auto client = TcpConnection::open("127.0.0.1", port, deadline);
  if (!client) FAIL() << "it did not connect";
  FileDescriptor server(accept(listener.number(), nullptr, nullptr));

  std::array<uint8_t, 2> bytes{1, 2};
  EXPECT_TRUE(client->send(bytes));
  ASSERT_EQ(recv(server.number(), bytes.data(), bytes.size(), MSG_WAITALL), 2);
  EXPECT_FALSE(client->wait_readable(Deadline(0)));
  ASSERT_EQ(send(server.number(), "\7", 1, 0), 1);
  server.close();
  ASSERT_TRUE(client->wait_readable(deadline));
  EXPECT_EQ(client->receive(bytes), 1U);
  EXPECT_EQ(bytes[0], 7);
  ASSERT_TRUE(client->wait_readable(deadline));
  EXPECT_EQ(client->receive(bytes), 0U);
}

TEST(TcpConnectionTest, AHostAddressIsNeitherANameNorTheWildcard) {
  EXPECT_TRUE(is_ipv4_host_address("192.0.2.1"));
  EXPECT_FALSE(is_ipv4_host_address("0.0.0.0"));
  EXPECT_FALSE(is_ipv4_host_address("localhost"));
}

TEST(WildcardsTest, MatchWithinOneNameAndNeverInTheFolder) {
  EXPECT_TRUE(matches_wildcards("a/b.gguf", "*/*.gguf"));
  EXPECT_FALSE(matches_wildcards("a/b.gguf", "*.gguf"));
  EXPECT_FALSE(matches_wildcards(".b.gguf", "*.gguf"));
  const TemporaryFolder folder;
  const Path second = folder.write("[x]/b.gguf", "");
  const Path first = folder.write("[x]/a.gguf", "");
  folder.write("x/c.gguf", "");
  EXPECT_THAT(expand_wildcards(folder / "[x]", "*.gguf"), ElementsAre(first, second));
}

TEST(CalendarTest, ReadsTimestampsInAnyZone) {
  EXPECT_EQ(parse_timestamp("1970-01-02T00:00:00Z"), 86400);
  EXPECT_EQ(parse_timestamp("1970-01-02T02:00:00.123+02:00"), 86400);
  EXPECT_EQ(parse_timestamp("1970-01-02T00:00:00"), std::nullopt);
  EXPECT_EQ(unix_seconds(utc_timestamp(1'800'000'000)), 1'800'000'000);
}

TEST(SharedLibraryTest, FindsAFunctionInTheLibraryThatHoldsAnother) {
  EXPECT_FALSE(SharedLibrary::load("").has_value());
  EXPECT_FALSE(SharedLibrary::load("/no/such/library.so").has_value());
  // The C library owns the text that it returns.
  const auto library = SharedLibrary::containing(std::strerror(ENOENT));
  if (!library) FAIL() << "the C library was not found";
  EXPECT_EQ(library->function<int (*)()>("getpid")(), this_process_id());
  EXPECT_EQ(library->symbol("no_such_symbol"), nullptr);
}

}  // namespace
}  // namespace dyno::test
