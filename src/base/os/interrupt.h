#pragma once

namespace dyno {

// Makes SIGINT, SIGTERM and SIGHUP raise a flag, so that work can unwind and keep what is
// finished. A second signal ends the process at once.
void install_interrupt_handlers();

// Makes the first signal end the process, for a command that has nothing to keep or to clean up.
void end_at_first_interrupt();

void throw_if_interrupted();

// Sleeps, and throws as soon as it is interrupted.
void pause_for(double seconds);

}  // namespace dyno
