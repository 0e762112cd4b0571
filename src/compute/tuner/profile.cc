#include "compute/tuner/profile.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/json.h"
#include "base/os/environment.h"
#include "base/os/file_lock.h"
#include "base/text.h"
#include "base/units.h"

namespace dyno {
namespace {

namespace fs = std::filesystem;

constexpr int kProfileFormat = 1;
constexpr int64_t kLargestProfileBytes = 64 * kMebibyte;
constexpr size_t kLongestSlugBytes = 60;
constexpr std::string_view kProfilePrefix = "plans-";
constexpr std::string_view kDamagedSuffix = ".damaged";

Json device_to_json(const DeviceIdentity& device) {
  return {{"name", device.name},       {"instruction_set", device.instruction_set},
          {"cores", device.cores},     {"memory_bytes", device.memory_bytes},
          {"threads", device.threads}, {"kernel_set", device.kernel_set}};
}

DeviceIdentity device_from_json(const Json& json) {
  return {json.at("name"),         json.at("instruction_set"), json.at("cores"),
          json.at("memory_bytes"), json.at("threads"),         json.at("kernel_set")};
}

Json plan_to_json(const Plan& plan) {
  return {{"name", plan.name}, {"parameters", plan.parameters}};
}

Plan plan_from_json(const Json& json) {
  return {json.at("name"), json.at("parameters").get<std::map<std::string, int64_t>>()};
}

Json entry_to_json(const RequestFields& request, const Finding& finding) {
  Json fields = Json::object();
  for (const auto& entry : request) {
    std::visit([&](const auto& value) { fields[entry.first] = value; }, entry.second);
  }
  return {{"request", fields},
          {"plan", plan_to_json(finding.winner)},
          {"heuristic", plan_to_json(finding.heuristic)},
          {"seconds", finding.seconds},
          {"heuristic_seconds", finding.heuristic_seconds},
          {"gain", finding.gain},
          {"tuning_seconds", finding.tuning_seconds},
          {"candidates", finding.candidates},
          {"trial", finding.trial},
          {"max_load", finding.tolerated_load}};
}

std::pair<RequestFields, Finding> entry_from_json(const Json& json) {
  RequestFields request;
  for (const auto& [name, value] : json.at("request").get_ref<const Json::object_t&>()) {
    request[name] =
        value.is_string() ? RequestField(value.get<std::string>()) : value.get<int64_t>();
  }
  return {request,
          {plan_from_json(json.at("plan")),
           plan_from_json(json.at("heuristic")),
           json.at("seconds"),
           json.at("heuristic_seconds"),
           json.at("gain"),
           json.at("tuning_seconds"),
           json.at("candidates"),
           json.at("trial"),
           {},
           json.value("max_load", 0.0)}};
}

// This FNV-1a hash only keeps file names apart. A profile is matched by the identity inside it.
uint32_t short_hash(std::string_view text) {
  uint32_t hash = 2166136261U;
  for (const char letter : text) hash = (hash ^ static_cast<uint8_t>(letter)) * 16777619U;
  return hash;
}

// The lock is on the folder, because a write replaces the file itself.
FileLock wait_for_folder(const Path& folder) {
  FileLock lock = FileLock::on_existing(folder);
  lock.lock(LockKind::kExclusive);
  return lock;
}

// Lists the files whose names are those that profile_path_of() gives, followed by `suffix`.
std::vector<Path> profile_files(const Path& folder, std::string_view suffix) {
  std::vector<Path> paths;
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator(folder, ignored)) {
    const std::string name = entry.path().filename().string();
    const std::string ending = fmt::format(".json{}", suffix);
    const size_t hash = name.rfind('-') + 1;
    if (name.starts_with(kProfilePrefix) &&
        name.find_first_not_of("0123456789abcdef", hash) == hash + 8 &&
        name.substr(hash + 8) == ending) {
      paths.push_back(entry.path());
    }
  }
  std::sort(paths.begin(), paths.end());
  return paths;
}

}  // namespace

Path profile_path_of(const Path& folder, const DeviceIdentity& device) {
  std::string slug;
  for (const char letter :
       to_lower(device.name + " " + device.instruction_set).substr(0, kLongestSlugBytes) + " ") {
    const bool is_plain = (letter >= 'a' && letter <= 'z') || (letter >= '0' && letter <= '9');
    if (is_plain || (!slug.empty() && slug.back() != '-')) slug += is_plain ? letter : '-';
  }
  return folder / fmt::format("{}{}{:08x}.json", kProfilePrefix, slug,
                              short_hash(to_text(device_to_json(device))));
}

Profile read_profile(const Path& path) {
  std::error_code ignored;
  if (!fs::exists(path, ignored)) return {};
  const auto bytes =
      fs::is_regular_file(path, ignored) ? read_file(path, kLargestProfileBytes) : std::nullopt;
  try {
    const Json json = parse_json(decode_text_file(bytes.value_or("")));
    if (json.at("format").get<int>() > kProfileFormat) {
      return {
          Profile::Condition::kNewer,
          fmt::format("{} is from a newer llm-dyno. Update llm-dyno to use it.", path.string())};
    }
    Profile profile{.condition = Profile::Condition::kSound,
                    .device = device_from_json(json.at("device"))};
    for (const Json& entry : json.at("plans").get_ref<const Json::array_t&>()) {
      profile.findings.insert(entry_from_json(entry));
    }
    return profile;
  } catch (const Json::exception&) {
    return {Profile::Condition::kDamaged,
            fmt::format("{} is damaged or unreadable. Tune again to replace it.", path.string())};
  }
}

void merge_into_profile(const Path& path, const DeviceIdentity& device,
                        const RequestFields& request, const Finding& finding) {
  std::error_code ignored;  // The write below reports the same failures more clearly.
  fs::create_directories(path.parent_path(), ignored);
  const FileLock lock = wait_for_folder(path.parent_path());
  Profile profile = read_profile(path);
  if (profile.condition == Profile::Condition::kNewer) throw Error("{}", profile.fault);
  if (profile.condition != Profile::Condition::kAbsent && profile.device != device) {
    fs::rename(path, fmt::format("{}{}", path.string(), kDamagedSuffix), ignored);
    profile.findings.clear();
  }
  profile.findings[request] = finding;
  Json plans = Json::array();
  for (const auto& [fields, found] : profile.findings) {
    plans.push_back(entry_to_json(fields, found));
  }
  const Json json = {
      {"format", kProfileFormat}, {"device", device_to_json(device)}, {"plans", plans}};
  write_file_atomically(path, to_text(json, /*indented=*/true) + "\n");
}

Path default_profile_folder() {
  return profile_folder();
}

std::vector<StoredProfile> list_profiles(const Path& folder) {
  std::vector<StoredProfile> profiles;
  for (const Path& path : profile_files(folder, "")) {
    const Profile profile = read_profile(path);
    StoredProfile& stored =
        profiles.emplace_back(StoredProfile{path, profile.device, {}, profile.fault});
    for (const auto& [request, finding] : profile.findings) {
      stored.findings[describe(request)] = finding;
    }
  }
  return profiles;
}

int clear_profiles(const Path& folder) {
  const FileLock lock = wait_for_folder(folder);
  int removed = 0;
  for (const std::string_view suffix : {std::string_view(), kDamagedSuffix}) {
    for (const Path& path : profile_files(folder, suffix)) {
      std::error_code failure;
      fs::remove(path, failure);
      if (failure) throw Error("cannot remove {}: {}", path.string(), failure.message());
      ++removed;
    }
  }
  return removed;
}

}  // namespace dyno
