#pragma once

#include "base/os/files.h"
#include "compute/tuner/request_fields.h"
#include "dyno/tuner.h"

// A profile is the file that keeps one device's tuned plans. docs/tuning.md gives its format.
namespace dyno {

struct Profile {
  enum class Condition { kAbsent, kSound, kDamaged, kNewer };

  Condition condition = Condition::kAbsent;
  std::string fault{};  // For a damaged or newer file, a sentence for the user.
  DeviceIdentity device{};
  std::map<RequestFields, Finding> findings{};
};

Path profile_path_of(const Path& folder, const DeviceIdentity& device);

Profile read_profile(const Path& path);

// Adds a finding to the file's current contents, so that processes which tune at the same time lose
// nothing. A damaged file is renamed. It throws if the file cannot be written, or is from a newer
// version.
void merge_into_profile(const Path& path, const DeviceIdentity& device,
                        const RequestFields& request, const Finding& finding);

}  // namespace dyno
