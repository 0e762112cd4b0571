#include "hardware/processes.h"

#include <fmt/format.h>

#include <vector>

#include "base/os/darwin.h"
#include "base/os/resources.h"
#include "base/text.h"

namespace dyno {
namespace {

std::vector<std::string_view> fields_in(std::string_view line) {
  std::vector<std::string_view> fields = split(line, ' ');
  std::erase(fields, "");
  return fields;
}

// Calls `visit` with each path in a folder that may vanish meanwhile, as those in /proc do.
template <class Visit>
void for_each_path(const Path& folder, const Visit& visit) {
  std::error_code failure;
  for (std::filesystem::directory_iterator entry(folder, failure), end; !failure && entry != end;
       entry.increment(failure)) {
    visit(entry->path());
  }
}

// Names the sockets as /proc/PID/fd shows them. A line of /proc/net/tcp has the local address in
// its second field, the state in its fourth, and the inode in its tenth.
std::set<std::string> listening_sockets(int port, const Path& root) {
  constexpr std::string_view kListening = "0A";
  std::set<std::string> sockets;
  for (const char* table : {"proc/net/tcp", "proc/net/tcp6"}) {
    const std::string report = read_file(root / table).value_or("");
    for (const std::string_view line : split(report, '\n')) {
      const std::vector<std::string_view> fields = fields_in(line);
      if (fields.size() > 9 && fields[3] == kListening &&
          fields[1].ends_with(fmt::format(":{:04X}", port))) {
        sockets.insert(fmt::format("socket:[{}]", fields[9]));
      }
    }
  }
  return sockets;
}

}  // namespace

ProcessTable::ProcessTable(Path root) : root_(std::move(root)) {
  if constexpr (kIsMacos) {
    for (const int process : darwin::process_ids()) {
      if (const std::optional<Entry> entry = read_entry(process)) entries_[process] = *entry;
    }
  }
  for_each_path(root_ / "proc", [&](const Path& folder) {
    const auto process = static_cast<int>(parse_integer(folder.filename().string()).value_or(0));
    if (process == 0) return;
    if (const std::optional<Entry> entry = read_entry(process, root_)) entries_[process] = *entry;
  });
}

// The line reads "PID (NAME) STATE PARENT ...", and NAME may hold spaces and brackets. The four
// CPU times, in clock ticks, start eleven fields after the state.
std::optional<ProcessTable::Entry> ProcessTable::read_entry(int process, const Path& root) {
  constexpr size_t kFirstTime = 11;
  if constexpr (kIsMacos) {
    const std::optional<darwin::Process> own = darwin::read_process(process);
    if (own) return Entry{own->parent, own->cpu_seconds, own->is_stopped};
  }
  const std::string line = read_file(root / fmt::format("proc/{}/stat", process)).value_or("");
  const auto fields = fields_in(std::string_view(line).substr(line.rfind(')') + 1));
  if (fields.size() < kFirstTime + 4) return std::nullopt;
  Entry entry{.parent = static_cast<int>(parse_integer(fields[1]).value_or(0)),
              .is_stopped = fields[0] == "T"};
  for (size_t index = kFirstTime; index < kFirstTime + 4; ++index) {
    entry.cpu_seconds += clock_ticks_to_seconds(parse_integer(fields[index]).value_or(0));
  }
  return entry;
}

ProcessIds ProcessTable::with_descendants(ProcessIds processes) const {
  for (bool has_grown = true; has_grown;) {
    has_grown = false;
    for (const auto& [process, entry] : entries_) {
      if (processes.contains(entry.parent)) has_grown |= processes.insert(process).second;
    }
  }
  return processes;
}

ProcessIds ProcessTable::listeners_on(int port) const {
  const std::set<std::string> sockets = listening_sockets(port, root_);
  ProcessIds listeners;
  if constexpr (kIsMacos) {
    for (const auto& entry : entries_) {
      if (darwin::listens_on(entry.first, port)) listeners.insert(entry.first);
    }
  }
  if (sockets.empty()) return listeners;
  for (const auto& entry : entries_) {
    for_each_path(root_ / fmt::format("proc/{}/fd", entry.first), [&](const Path& descriptor) {
      std::error_code ignored;
      if (sockets.contains(std::filesystem::read_symlink(descriptor, ignored).string())) {
        listeners.insert(entry.first);
      }
    });
  }
  return listeners;
}

ProcessIds ProcessTable::service_of(int process) const {
  const auto group_of = [&](const auto& name) {
    return read_file(root_ / fmt::format("proc/{}/cgroup", name));
  };
  ProcessIds members{process};
  if (const auto group = group_of(process); group && group != group_of("self")) {
    for (const auto& entry : entries_) {
      if (group_of(entry.first) == group) members.insert(entry.first);
    }
  }
  return with_descendants(members);
}

double ProcessTable::cpu_seconds_of(const ProcessIds& processes) const {
  double seconds = 0;
  for (const int process : processes) {
    if (entries_.contains(process)) seconds += entries_.at(process).cpu_seconds;
  }
  return seconds;
}

}  // namespace dyno
