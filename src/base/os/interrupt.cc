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

void on_signal(int /*number*/) {
  if (interrupted != 0) _exit(130);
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
  if (inherited.sa_handler != SIG_IGN) sigaction(SIGHUP, &action, nullptr);  // nohup must work.
  // A file that reaches its size limit is then an error, as on a full disk. Unlike an ignored
  // signal, a handler does not pass to children.
  action.sa_handler = [](int /*number*/) {};
  sigaction(SIGXFSZ, &action, nullptr);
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
