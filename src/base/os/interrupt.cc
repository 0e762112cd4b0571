#include "base/os/interrupt.h"

#include <unistd.h>

#include <atomic>
#include <csignal>
#include <thread>

#include "base/clock.h"
#include "base/error.h"

namespace dyno {
namespace {

std::atomic<int> interrupted = 0;
std::atomic<bool> ends_at_once = false;

void on_signal(int /*number*/) {
  if (interrupted != 0 || ends_at_once) _exit(130);
  interrupted = 1;
}

}  // namespace

void install_interrupt_handlers() {
  struct sigaction action {};
  action.sa_handler = on_signal;
  action.sa_flags = SA_RESTART;
  sigaction(SIGINT, &action, nullptr);
  sigaction(SIGTERM, &action, nullptr);
  struct sigaction inherited {};
  sigaction(SIGHUP, nullptr, &inherited);
  // Under nohup, SIGHUP is ignored and must stay so.
  if (inherited.sa_handler != SIG_IGN) sigaction(SIGHUP, &action, nullptr);
  // With SIGXFSZ handled, a write beyond the file size limit fails as on a full disk. The signal is
  // not simply ignored, because children would inherit that.
  action.sa_handler = [](int /*number*/) {};
  sigaction(SIGXFSZ, &action, nullptr);
}

void end_at_first_interrupt() {
  ends_at_once = true;
  throw_if_interrupted();
}

void throw_if_interrupted() {
  if (interrupted != 0) throw Interrupted();
}

void pause_for(double seconds) {
  for (const Stopwatch pause; pause.seconds() < seconds; throw_if_interrupted()) {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
}

}  // namespace dyno
