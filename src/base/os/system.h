#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "base/os/files.h"

// POSIX does not cover these functions, so each operating system has its own system_*.cc.
namespace dyno {

std::string_view operating_system_name();
const char* library_path_variable();
Path executable_path();

// Lists the shared libraries in this process, as the loader found them.
std::vector<Path> loaded_libraries();
// Whether a library, such as libc, must match the system's dynamic loader and so cannot be bundled.
bool is_tied_to_loader(const Path& library);

constexpr std::string_view architecture_name() {
#if defined(__x86_64__)
  return "x86_64";
#elif defined(__aarch64__)
  return "aarch64";
#else
  return "other";
#endif
}

// Lists the CPUs that the calling thread may run on. It is empty on a system without affinity.
std::vector<int> thread_affinity();
void set_thread_affinity(const std::vector<int>& cpus);
// Where threads cannot be pinned, this asks the scheduler to keep the caller on a performance core.
void prefer_fast_cores();

void prefer_huge_pages(void* address, int64_t bytes);

// These detect the Arm extensions DotProd, with fp16 arithmetic, and I8MM.
bool has_arm_dot_product();
bool has_arm_byte_matrices();

// Returns how much can be allocated without swapping, counting page cache that would be evicted.
int64_t available_memory_bytes();

// Converts rusage's ru_maxrss, whose unit differs between systems.
int64_t max_resident_to_bytes(int64_t max_resident);

// These two are safe to call after fork.
void rename_process(const char* name);
void close_descriptors_from(int first);

}  // namespace dyno
