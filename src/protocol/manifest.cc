#include "protocol/manifest.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "base/error.h"
#include "base/json.h"
#include "base/os/system.h"
#include "base/sha256.h"
#include "base/text.h"
#include "protocol/messages.h"

namespace dyno {
namespace {

namespace fs = std::filesystem;

constexpr int kManifestFormat = 1;

[[noreturn]] void refuse(const Manifest& manifest, std::string_view file, std::string_view fault) {
  throw Error("the runtime in {} is refused: {} {}. Build or install it again.",
              manifest.folder.string(), file, fault);
}

// Follows links to where `file` really is, and refuses the runtime if that is outside `folder`.
Path resolve_inside(const Manifest& manifest, const Path& folder, const Path& file) {
  std::error_code failure;
  Path resolved = fs::weakly_canonical(folder / file, failure);
  if (file.is_absolute() ||
      std::mismatch(folder.begin(), folder.end(), resolved.begin(), resolved.end()).first !=
          folder.end()) {
    refuse(manifest, file.string(), "lies outside its folder");
  }
  if (!fs::exists(resolved, failure)) refuse(manifest, file.string(), "is missing");
  return resolved;
}

}  // namespace

Manifest read_manifest(const Path& folder) {
  return parse_manifest(read_file(folder / "manifest.json").value_or(""), folder);
}

Manifest parse_manifest(std::string_view text, const Path& folder) {
  const Path path = folder / "manifest.json";
  const Json json = parse_json(text);
  if (!json.is_object()) throw Error("{} is missing or is not valid JSON", path.string());
  Manifest manifest{.folder = folder};
  try {
    if (json.at("format").get<double>() > kManifestFormat) {
      throw Error("{} is for a newer llm-dyno, so update this one to use it", path.string());
    }
    json.at("id").get_to(manifest.id);
    json.at("version").get_to(manifest.version);
    manifest.protocol = whole_number<int>(json.at("protocol"));
    json.at("platform").at("os").get_to(manifest.operating_system);
    json.at("platform").at("arch").get_to(manifest.architecture);
    json.at("backend").get_to(manifest.backend);
    manifest.rank = whole_number<int>(json.at("rank"));
    json.at("executable").get_to(manifest.executable);
    json.at("files").get_to(manifest.sha256_by_file);
    manifest.llama_folder = text_in(member(json, "llama"), "folder");
    manifest.llama_headers_sha256 = text_in(member(json, "llama"), "headers_sha256");
  } catch (const Json::exception& failure) {
    throw Error("{} is not a valid manifest: {}", path.string(), failure.what());
  }
  return manifest;
}

void write_manifest(const Manifest& manifest) {
  Json json = {{"format", kManifestFormat},
               {"id", manifest.id},
               {"version", manifest.version},
               {"protocol", manifest.protocol},
               {"platform", {{"os", manifest.operating_system}, {"arch", manifest.architecture}}},
               {"backend", manifest.backend},
               {"rank", manifest.rank},
               {"executable", manifest.executable},
               {"files", manifest.sha256_by_file}};
  if (!manifest.llama_folder.empty()) {
    json["llama"] = {{"folder", manifest.llama_folder},
                     {"headers_sha256", manifest.llama_headers_sha256}};
  }
  write_file_atomically(manifest.folder / "manifest.json", to_text(json, /*indented=*/true) + "\n");
}

Manifest copy_listed_files(const Manifest& manifest, const Path& folder) {
  verify_runtime(manifest);
  for (const auto& entry : manifest.sha256_by_file) {
    const Path name = Path(entry.first).lexically_normal();
    if (*name.begin() == "..") {
      throw Error("the manifest in {} names {} by a detour.", manifest.folder.string(),
                  entry.first);
    }
    fs::create_directories((folder / name).parent_path());
    fs::copy_file(manifest.folder / name, folder / name, fs::copy_options::skip_existing);
  }
  Manifest copy = manifest;
  copy.folder = folder;
  return copy;
}

std::string incompatibility(const Manifest& manifest) {
  if (manifest.operating_system != operating_system_name() ||
      manifest.architecture != architecture_name()) {
    return fmt::format("it is for {} on {}, and this is {} on {}", manifest.operating_system,
                       manifest.architecture, operating_system_name(), architecture_name());
  }
  if (manifest.protocol < protocol::kOldestVersion || manifest.protocol > protocol::kVersion) {
    return fmt::format("it speaks protocol {}, and this llm-dyno speaks {} to {}",
                       manifest.protocol, protocol::kOldestVersion, protocol::kVersion);
  }
  return "";
}

Path verify_runtime(const Manifest& manifest) {
  const Path folder = fs::canonical(manifest.folder);
  // The dynamic loader would split such a library path into several folders, or expand it.
  if (folder.string().find_first_of(":;$") != std::string::npos && fs::exists(folder / "lib")) {
    refuse(manifest, "its path", "holds ':', ';' or '$', which a library path cannot");
  }
  std::set<Path> verified;
  for (const auto& [file, checksum] : manifest.sha256_by_file) {
    const Path path = resolve_inside(manifest, folder, file);
    if (sha256_of_file(path) != to_lower(checksum)) {
      refuse(manifest, file, "does not have the SHA-256 checksum that the manifest gives");
    }
    verified.insert(path);
  }
  const auto require_verified = [&](const Path& file) {
    Path path = resolve_inside(manifest, folder, file);
    if (!verified.contains(path)) {
      refuse(manifest, file.string(), "has no checksum in the manifest");
    }
    return path;
  };
  // Whatever is in lib/ could be loaded in place of a system library.
  if (fs::exists(folder / "lib")) {
    for (const auto& entry : fs::recursive_directory_iterator(folder / "lib")) {
      if (entry.is_symlink() || !entry.is_directory()) {
        require_verified(entry.path().lexically_relative(folder));
      }
    }
  }
  return require_verified(manifest.executable);
}

}  // namespace dyno
