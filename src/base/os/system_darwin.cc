#include <arpa/inet.h>
#include <libproc.h>
#include <mach-o/dyld.h>
#include <mach/mach.h>
#include <mach/mach_time.h>
#include <pthread/qos.h>
#include <sys/proc.h>
#include <sys/sysctl.h>
#include <unistd.h>

#include <algorithm>
#include <string>

#include "base/arithmetic.h"
#include "base/os/darwin.h"
#include "base/os/resources.h"
#include "base/os/system.h"

namespace dyno {
namespace {

// Each call of mach_host_self takes another reference to the port.
host_t this_host() {
  static const host_t host = mach_host_self();
  return host;
}

vm_statistics64_data_t read_page_counts() {
  vm_statistics64_data_t pages{};
  mach_msg_type_number_t count = HOST_VM_INFO64_COUNT;
  host_statistics64(this_host(), HOST_VM_INFO64, reinterpret_cast<host_info64_t>(&pages), &count);
  return pages;
}

}  // namespace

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

void prefer_fast_cores() {
  pthread_set_qos_class_self_np(QOS_CLASS_USER_INTERACTIVE, 0);
}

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

// External pages are the file cache. Those that were read ahead count as free too.
int64_t available_memory_bytes() {
  const vm_statistics64_data_t pages = read_page_counts();
  return (int64_t{pages.free_count} - pages.speculative_count + pages.external_page_count +
          pages.purgeable_count) *
         sysconf(_SC_PAGESIZE);
}

int64_t max_resident_to_bytes(int64_t max_resident) {
  return max_resident;
}

void rename_process(const char* /*name*/) {}  // macOS cannot rename a process.

void close_descriptors_from(int first) {
  for (int number = first; number < 4096; ++number) close(number);
}

std::vector<int> darwin::process_ids() {
  constexpr int kNewcomers = 64;
  std::vector<int> ids(static_cast<size_t>(std::max(0, proc_listallpids(nullptr, 0)) + kNewcomers));
  const int count = proc_listallpids(ids.data(), static_cast<int>(ids.size() * sizeof(int)));
  ids.resize(static_cast<size_t>(std::max(0, count)));
  return ids;
}

// The times are in ticks of the Mach clock, which on Apple's processors are not nanoseconds.
std::optional<darwin::Process> darwin::read_process(int process) {
  proc_bsdshortinfo facts{};
  rusage_info_v2 usage{};
  if (proc_pidinfo(process, PROC_PIDT_SHORTBSDINFO, 0, &facts, sizeof facts) <= 0 ||
      proc_pid_rusage(process, RUSAGE_INFO_V2, reinterpret_cast<rusage_info_t*>(&usage)) != 0) {
    return std::nullopt;
  }
  mach_timebase_info_data_t tick{};
  mach_timebase_info(&tick);
  const uint64_t ticks = usage.ri_user_time + usage.ri_system_time + usage.ri_child_user_time +
                         usage.ri_child_system_time;
  return Process{static_cast<int>(facts.pbsi_ppid),
                 1e-9 * static_cast<double>(ticks) * tick.numer / tick.denom,
                 facts.pbsi_status == SSTOP};
}

bool darwin::listens_on(int process, int port) {
  const int bytes = std::max(0, proc_pidinfo(process, PROC_PIDLISTFDS, 0, nullptr, 0));
  std::vector<proc_fdinfo> files(divide_up<size_t>(bytes, sizeof(proc_fdinfo)));
  files.resize(std::max(0, proc_pidinfo(process, PROC_PIDLISTFDS, 0, files.data(), bytes)) /
               sizeof(proc_fdinfo));
  return std::any_of(files.begin(), files.end(), [&](const proc_fdinfo& file) {
    socket_fdinfo socket{};
    const tcp_sockinfo& tcp = socket.psi.soi_proto.pri_tcp;
    return file.proc_fdtype == PROX_FDTYPE_SOCKET &&
           proc_pidfdinfo(process, file.proc_fd, PROC_PIDFDSOCKETINFO, &socket, sizeof socket) >
               0 &&
           socket.psi.soi_kind == SOCKINFO_TCP && tcp.tcpsi_state == TSI_S_LISTEN &&
           ntohs(static_cast<uint16_t>(tcp.tcpsi_ini.insi_lport)) == port;
  });
}

// host_statistics would give the sum, but it repeats old answers to a caller that asks often.
double darwin::busy_seconds() {
  natural_t cpus = 0;
  processor_info_array_t ticks = nullptr;
  mach_msg_type_number_t count = 0;
  if (host_processor_info(this_host(), PROCESSOR_CPU_LOAD_INFO, &cpus, &ticks, &count) !=
      KERN_SUCCESS) {
    return 0;
  }
  int64_t busy = 0;
  for (mach_msg_type_number_t index = 0; index < count; ++index) {
    if (index % CPU_STATE_MAX != CPU_STATE_IDLE) busy += static_cast<uint32_t>(ticks[index]);
  }
  vm_deallocate(mach_task_self(), reinterpret_cast<vm_address_t>(ticks), count * sizeof *ticks);
  return clock_ticks_to_seconds(busy);
}

double darwin::swapped_bytes() {
  const vm_statistics64_data_t pages = read_page_counts();
  return static_cast<double>((pages.swapins + pages.swapouts) * sysconf(_SC_PAGESIZE));
}

}  // namespace dyno
