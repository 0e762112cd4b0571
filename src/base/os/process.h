#pragma once

#include <cstdint>
#include <string>
#include <system_error>
#include <vector>

#include "base/os/files.h"

// This process, its user, and the programs that it starts without supervising them. A program that
// must end with this one is a ChildProcess instead.
namespace dyno {

// The number of SIGKILL, which is also what the out-of-memory killer sends.
inline constexpr int kKillSignal = 9;

int this_process_id();

// Whether any user's process has this id.
bool process_exists(int id);

// The user and system CPU time of this process and of the children that it has waited for.
double own_cpu_seconds();

std::string host_name();

// The user's login name, or an empty string if the system has no record of the user.
std::string login_name();

// These two change this process's environment, which its children inherit.
void set_environment_variable(const std::string& name, const std::string& value);
void unset_environment_variable(const std::string& name);

// This process's whole environment, as NAME=VALUE entries.
std::vector<std::string> environment_entries();

// Replaces this process with the command in `words`, whose program is searched for on PATH. Returns
// only if that fails.
std::error_code replace_process(std::vector<std::string> words);

// Starts a program that outlives this one, with no terminal and with its output discarded. A
// failure to start is not reported.
void start_detached(const Path& program, const std::vector<std::string>& arguments);

// Forks a copy of this process that has no terminal and appends its output to `log`. Returns the
// copy's id in the original, and 0 in the copy.
int continue_in_background(const Path& log);

}  // namespace dyno
