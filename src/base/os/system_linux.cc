#include <link.h>
#include <sched.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/error.h"
#include "base/os/system.h"
#include "base/text.h"
#include "base/units.h"

namespace dyno {

std::string_view operating_system_name() {
  return "linux";
}

const char* library_path_variable() {
  return "LD_LIBRARY_PATH";
}

Path executable_path() {
  return std::filesystem::read_symlink("/proc/self/exe");
}

std::vector<Path> loaded_libraries() {
  std::vector<Path> paths;
  dl_iterate_phdr(
      [](dl_phdr_info* object, size_t /*size*/, void* list) {
        // The program itself and the vDSO have no path.
        if (std::string_view(object->dlpi_name).find('/') != std::string_view::npos) {
          static_cast<std::vector<Path>*>(list)->emplace_back(object->dlpi_name);
        }
        return 0;
      },
      &paths);
  return paths;
}

bool is_tied_to_loader(const Path& library) {
  for (const char* start : {"ld-", "libc.", "libm.", "libmvec.", "libdl.", "librt.", "libpthread.",
                            "libresolv.", "libutil.", "libnss_"}) {
    if (library.filename().string().starts_with(start)) return true;
  }
  return false;
}

std::vector<int> thread_affinity() {
  cpu_set_t set;
  std::vector<int> cpus;
  if (sched_getaffinity(0, sizeof set, &set) != 0) return cpus;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &set)) cpus.push_back(cpu);
  }
  return cpus;
}

void set_thread_affinity(const std::vector<int>& cpus) {
  cpu_set_t set;
  CPU_ZERO(&set);
  for (const int cpu : cpus) CPU_SET(cpu, &set);
  // A refusal leaves the thread unpinned, which only makes timings noisier.
  sched_setaffinity(0, sizeof set, &set);
}

void prefer_fast_cores() {}  // Threads are pinned instead.

void prefer_huge_pages(void* address, int64_t bytes) {
  madvise(address, static_cast<size_t>(bytes), MADV_HUGEPAGE);
}

bool has_arm_dot_product() {
#if defined(__aarch64__)
  return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0 && (getauxval(AT_HWCAP) & HWCAP_ASIMDHP) != 0;
#else
  return false;
#endif
}

bool has_arm_byte_matrices() {
#if defined(__aarch64__)
  return (getauxval(AT_HWCAP2) & HWCAP2_I8MM) != 0;
#else
  return false;
#endif
}

int64_t available_memory_bytes() {
  constexpr std::string_view kKey = "MemAvailable:";
  const std::string report = read_file("/proc/meminfo").value_or("");
  for (std::string_view line : split(report, '\n')) {
    if (!line.starts_with(kKey)) continue;
    line = trim(line.substr(kKey.size()));
    if (const auto amount = parse_integer(line.substr(0, line.find(' ')))) {
      return *amount * kKibibyte;
    }
  }
  throw Error("cannot read MemAvailable from /proc/meminfo. Check that /proc is mounted.");
}

int64_t max_resident_to_bytes(int64_t max_resident) {
  return max_resident * kKibibyte;
}

void rename_process(const char* name) {
  prctl(PR_SET_NAME, name);
}

void close_descriptors_from(int first) {
  closefrom(first);
}

}  // namespace dyno
