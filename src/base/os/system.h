#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "base/os/files.h"

// What POSIX does not cover. Each operating system has its own system_*.cc.
namespace dyno {

std::string_view operating_system_name();
const char* library_path_variable();
Path executable_path();

// The shared libraries in this process, as the loader found them.
std::vector<Path> loaded_libraries();
// Whether a library belongs with the system's loader, so that a copy of it cannot stand in.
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

// The CPUs that the calling thread may run on; empty where the system has no affinity.
std::vector<int> thread_affinity();
void set_thread_affinity(const std::vector<int>& cpus);

void prefer_huge_pages(void* address, int64_t bytes);
bool has_arm_dot_product();
bool has_arm_byte_matrices();

// What can be allocated without swapping, counting file cache that would be given up.
int64_t available_memory_bytes();

// Converts rusage's ru_maxrss, whose unit differs between systems.
int64_t max_resident_to_bytes(int64_t max_resident);

// These two are safe to call after fork.
void rename_process(const char* name);
void close_descriptors_from(int first);

}  // namespace dyno
