#include "backends/runtime/runtime_identity.h"

#include <functional>

#include "base/sha256.h"
#include "base/text.h"

namespace dyno {
namespace {

// A GPU driver is hundreds of megabytes, so a file is read again only if it has been written.
std::string checksum_of(const Path& file) {
  static std::map<std::tuple<Path, uintmax_t, std::filesystem::file_time_type>, std::string> known;
  std::string& checksum =
      known[{file, std::filesystem::file_size(file), std::filesystem::last_write_time(file)}];
  if (checksum.empty()) checksum = sha256_of_file(file);
  return checksum;
}

}  // namespace

std::vector<Warning> RuntimeIdentity::warnings() const {
  if (described.optimized) return {};
  return {
      {WarningCode::kDebugBuild,
       fmt::format("the runtime is a {} build, unoptimized or with sanitizers, so its times say "
                   "little. Build it with 'make'.",
                   described.build_type)}};
}

std::string RuntimeIdentity::only_gpu() const {
  std::vector<protocol::GpuInfo> used = described.gpus;
  // llama.cpp leaves an integrated GPU alone where there is a discrete one.
  if (used.size() > 1) std::erase_if(used, std::mem_fn(&protocol::GpuInfo::unified));
  return !described.on_cpu && used.size() == 1 ? used[0].name : "";
}

Location RuntimeIdentity::location() const {
  if (described.on_cpu) return OnLocalCpu{};
  if (std::string gpu = only_gpu(); !gpu.empty()) return OnOneGpu{std::move(gpu)};
  return UnknownLocation{};
}

RuntimeIdentity identify(RuntimeProcess& process, const Runtime& runtime,
                         const Deadline& deadline) {
  const Manifest& manifest = runtime.manifest;
  const auto described = process.ask<protocol::Described>(protocol::Describe{}, deadline);
  Sha256ByFile files;
  for (const Path library : described.libraries) {
    // Homebrew's folder holds links, and macOS names the file that a link leads to.
    std::error_code ignored;
    const bool is_stray =
        library.filename().string().starts_with("libllama") &&
        !std::filesystem::equivalent(library, runtime.library_folder / library.filename(), ignored);
    if (is_stray) {
      throw Error("{} was loaded in place of the one in {}. Build that with the same version.",
                  library.string(), runtime.library_folder.string());
    }
    files[library.filename()] = checksum_of(library);
  }
  std::string listing;
  for (const auto& [name, checksum] : files) listing += fmt::format("{}  {}\n", checksum, name);
  const std::string executable = checksum_of(described.executable);
  files[Path(described.executable).filename()] = executable;
  return {described,
          files,
          {{"instruction_set", described.instruction_set},
           {"compiler", std::string(trim(described.compiler))},
           {"build_type", described.build_type},
           {"runtime", manifest.id},
           {"runtime_version", manifest.version},
           {"runtime_sha256", executable},
           {"libraries_sha256", sha256_of(listing)}}};
}

void require_same_build(const Sha256ByFile& first, const Sha256ByFile& later) {
  if (first == later) return;
  throw Error("the runtime or one of its libraries changed during the run. Run it again.");
}

}  // namespace dyno
