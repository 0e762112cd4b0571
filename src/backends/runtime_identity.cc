#include "backends/runtime_identity.h"

#include "base/sha256.h"
#include "base/text.h"

namespace dyno {

std::vector<Warning> RuntimeIdentity::warnings() const {
  if (described.optimized) return {};
  return {
      {"debug-build",
       fmt::format("the runtime is a {} build, unoptimized or with sanitizers, so its times say "
                   "little. Build it with 'make'.",
                   described.build_type)}};
}

RuntimeIdentity identify(RuntimeProcess& runtime, const Manifest& manifest,
                         const Deadline& deadline) {
  const auto described = runtime.ask<protocol::Described>(protocol::Describe{}, deadline);
  Sha256ByFile files;
  for (const Path library : described.libraries)
    files[library.filename()] = sha256_of_file(library);
  std::string listing;
  for (const auto& [name, checksum] : files) listing += fmt::format("{}  {}\n", checksum, name);
  const std::string executable = sha256_of_file(described.executable);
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
