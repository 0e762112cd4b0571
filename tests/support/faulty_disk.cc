// Preloaded into a program, it counts the calls that change files. DYNO_FAULT=kill:N kills the
// program in the Nth, with a write half done. DYNO_FAULT=full:N has the disk full from the Nth on.
// Either says "[fault]" on standard error when it strikes. Child processes are spared.
// With DYNO_NO_LOCKS set, no file can be locked, as on some network file systems.
#include <dlfcn.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <string_view>

namespace {

bool kills = false;
long calls_left = -1;
pid_t victim = 0;

[[gnu::constructor]] void read_fault() {
  const char* fault = std::getenv("DYNO_FAULT");
  if (fault == nullptr) return;
  kills = std::string_view(fault).starts_with("kill:");
  calls_left = std::strtol(fault + 5, nullptr, 10);
  victim = getpid();
  unsetenv("DYNO_FAULT");
  unsetenv("LD_PRELOAD");
}

bool strikes() {
  if (getpid() != victim || --calls_left > 0) return false;
  if (calls_left == 0) std::fputs("[fault]\n", stderr);
  return true;
}

int fail() {
  if (kills) raise(SIGKILL);
  errno = ENOSPC;
  return -1;
}

bool is_file(int descriptor) {
  struct stat status {};
  return descriptor > STDERR_FILENO && fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode);
}

template <class Answer, class... Arguments>
Answer real(const char* name, Arguments... arguments) {
  return reinterpret_cast<Answer (*)(Arguments...)>(dlsym(RTLD_NEXT, name))(arguments...);
}

template <class... Place>
ssize_t write_or_fail(const char* name, int file, const void* bytes, size_t count, Place... place) {
  if (!is_file(file) || !strikes()) return real<ssize_t>(name, file, bytes, count, place...);
  if (kills) real<ssize_t>(name, file, bytes, count / 2, place...);
  return fail();
}

// These calls need no disk space, so a full disk does not fail them.
template <class... Paths>
int change_names(const char* name, Paths... paths) {
  return strikes() && kills ? fail() : real<int>(name, paths...);
}

}  // namespace

// Each of these replaces the C library function that its asm label names.
ssize_t faulty_write(int file, const void* bytes, size_t count) __asm__("write");
ssize_t faulty_pwrite(int file, const void* bytes, size_t count, off_t place) __asm__("pwrite64");
ssize_t faulty_sendfile(int file, int source, off_t* place, size_t count) __asm__("sendfile");
int faulty_fsync(int file) __asm__("fsync");
int faulty_fdatasync(int file) __asm__("fdatasync");
int faulty_rename(const char* source, const char* target) __asm__("rename");
int faulty_link(const char* source, const char* target) __asm__("link");
int faulty_unlink(const char* path) __asm__("unlink");
int faulty_flock(int file, int operation) __asm__("flock");

ssize_t faulty_write(int file, const void* bytes, size_t count) {
  return write_or_fail("write", file, bytes, count);
}

ssize_t faulty_pwrite(int file, const void* bytes, size_t count, off_t place) {
  return write_or_fail("pwrite64", file, bytes, count, place);
}

ssize_t faulty_sendfile(int file, int source, off_t* place, size_t count) {
  return strikes() ? fail() : real<ssize_t>("sendfile", file, source, place, count);
}

// The machine stays up, so nothing needs to reach the disk.
int faulty_fsync(int /*file*/) {
  return strikes() ? fail() : 0;
}

int faulty_fdatasync(int file) {
  return faulty_fsync(file);
}

int faulty_rename(const char* source, const char* target) {
  return change_names("rename", source, target);
}

int faulty_link(const char* source, const char* target) {
  return change_names("link", source, target);
}

int faulty_unlink(const char* path) {
  return change_names("unlink", path);
}

int faulty_flock(int file, int operation) {
  if (std::getenv("DYNO_NO_LOCKS") == nullptr) return real<int>("flock", file, operation);
  errno = ENOLCK;
  return -1;
}
