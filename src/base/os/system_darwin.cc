#include <mach-o/dyld.h>
#include <mach/mach.h>
#include <sys/sysctl.h>
#include <unistd.h>

#include <string>

#include "base/os/system.h"

namespace dyno {

std::string_view operating_system_name() {
  return "macos";
}

const char* library_path_variable() {
  return "DYLD_LIBRARY_PATH";
}

Path executable_path() {
  uint32_t size = 0;
  _NSGetExecutablePath(nullptr, &size);
  std::string path(size, '\0');
  _NSGetExecutablePath(path.data(), &size);
  return std::filesystem::canonical(path.c_str());
}

std::vector<Path> loaded_libraries() {
  std::vector<Path> paths;
  // Image 0 is the program. System libraries live in the dyld shared cache, and have no files.
  for (uint32_t index = 1; index < _dyld_image_count(); ++index) {
    const Path path = _dyld_get_image_name(index);
    if (std::filesystem::exists(path)) paths.push_back(path);
  }
  return paths;
}

bool is_tied_to_loader(const Path& library) {
  return library.string().starts_with("/usr/lib/") || library.string().starts_with("/System/");
}

// macOS offers neither thread affinity nor a way to ask for huge pages.
std::vector<int> thread_affinity() {
  return {};
}

void set_thread_affinity(const std::vector<int>& /*cpus*/) {}

void prefer_huge_pages(void* /*address*/, int64_t /*bytes*/) {}

static bool has_feature(const char* name) {
  int present = 0;
  size_t size = sizeof present;
  return sysctlbyname(name, &present, &size, nullptr, 0) == 0 && present != 0;
}

bool has_arm_dot_product() {
  return has_feature("hw.optional.arm.FEAT_DotProd");
}

bool has_arm_byte_matrices() {
  return has_feature("hw.optional.arm.FEAT_I8MM");
}

int64_t available_memory_bytes() {
  vm_statistics64_data_t pages{};
  mach_msg_type_number_t count = HOST_VM_INFO64_COUNT;
  host_statistics64(mach_host_self(), HOST_VM_INFO64, reinterpret_cast<host_info64_t>(&pages),
                    &count);
  return (int64_t{pages.free_count} + pages.inactive_count + pages.purgeable_count) *
         sysconf(_SC_PAGESIZE);
}

int64_t max_resident_to_bytes(int64_t max_resident) {
  return max_resident;
}

void rename_process(const char* /*name*/) {}  // macOS cannot rename a process.

void close_descriptors_from(int first) {
  for (int number = first; number < 4096; ++number) close(number);
}

}  // namespace dyno
