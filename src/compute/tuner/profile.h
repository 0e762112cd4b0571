#pragma once

#include "base/os/files.h"
#include "compute/tuner/request_fields.h"
#include "dyno/tuner.h"

// The file that keeps one device's plans. docs/tuning.md gives its format.
namespace dyno {

struct Profile {
  enum class Condition { kAbsent, kSound, kDamaged, kNewer };

  Condition condition = Condition::kAbsent;
  std::string fault{};  // A sentence, unless it is absent or sound.
  DeviceIdentity device{};
  std::map<RequestFields, Finding> findings{};
};

Path profile_path_of(const Path& folder, const DeviceIdentity& device);

Profile read_profile(const Path& path);

// Adds to what is there at this moment, whoever wrote it. A damaged file is set aside. Throws if it
// cannot write, or the file is from a newer version.
void merge_into_profile(const Path& path, const DeviceIdentity& device,
                        const RequestFields& request, const Finding& finding);

}  // namespace dyno
