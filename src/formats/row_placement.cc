#include "formats/row_placement.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>

#include "base/text.h"
#include "formats/plain_text.h"

namespace dyno {
namespace {

using Gpus = std::vector<ListedGpu>;

constexpr std::string_view kCpuBackends[] = {"cpu",  "blas", "openblas", "zendnn",
                                             "zdnn", "amx",  "dyno",     "rpc"};
// Builds before November 2024, and ik_llama.cpp, have a column for each backend.
constexpr const char* kBackendColumns[] = {"cuda", "vulkan", "metal", "sycl", "opencl", "kompute"};
// Builds in this range of numbers use integrated GPUs beside cards, which llama.cpp stopped doing
// in September 2025. Lower numbers come from shallow clones, and say nothing of a build's age.
constexpr std::pair<int64_t, int64_t> kBuildsThatUseAnyGpu{1000, 6500};

bool is_worker(const ListedGpu& gpu) {
  return gpu.api == ListedApi::kRpc;
}

// Names the devices in order, with a count before each repeated name.
std::string describe_gpus(const Gpus& gpus) {
  std::vector<std::string> parts;
  for (auto gpu = gpus.begin(); gpu != gpus.end(); ++gpu) {
    if (gpu->name.empty()) return "";
    const auto is_alike = [&](const ListedGpu& other) { return other.name == gpu->name; };
    if (std::any_of(gpus.begin(), gpu, is_alike)) continue;
    const auto count = std::count_if(gpu, gpus.end(), is_alike);
    parts.push_back(count == 1 ? gpu->name : fmt::format("{}x {}", count, gpu->name));
  }
  return join(parts, " + ");
}

class RowPlacer {
 public:
  RowPlacer(const Properties& columns, const RunEvidence& evidence)
      : columns_(columns), evidence_(evidence) {
    read_backends();
    list_gpus();
  }

  RowPlacement place() const {
    RowPlacement placement{.cpu_share = cpu_share()};
    if (placement.cpu_share == CpuShare::kAll ||
        placement.cpu_share == CpuShare::kAllButLargeBatches) {
      placement.device = trim(value("cpu_info"));
      // Without a GPU to be mistaken for, a CPU that has no name is left unnamed.
      const bool has_gpu = !apis_.empty() || !listed_.empty() || !evidence_.gpus.empty();
      if (placement.device.empty() && has_gpu) placement.device = "CPU";
      return placement;
    }
    placement.gpus = chosen_devices();
    const bool is_known = !placement.gpus.empty();
    placement.uses_workers = std::erase_if(placement.gpus, is_worker) > 0;
    placement.device = describe_gpus(placement.gpus);
    if (!is_known || (placement.device.empty() && !placement.gpus.empty())) return placement;
    if (placement.uses_workers) placement.device += placement.gpus.empty() ? "RPC" : " + RPC";
    if (placement.cpu_share == CpuShare::kLayers || placement.cpu_share == CpuShare::kTensors) {
      placement.device += " + CPU";
    }
    return placement;
  }

 private:
  // A row's own column wins over the command's flag, which may list the values of several rows.
  std::string value(const char* name) const {
    std::string text = property_text(columns_, name);
    return text.empty() ? property_text(evidence_.flags, name) : text;
  }

  int64_t number(const char* name) const { return parse_integer(value(name)).value_or(0); }

  bool is_on(const char* name) const {
    const std::string text = to_lower(value(name));
    return text == "true" || text == "yes" || text == "on" || number(name) > 0;
  }

  // llama-bench puts '/' between the items of a list, and llama-server a comma.
  std::vector<std::string> items(const char* name) const {
    std::string text = value(name);
    if (!mentions(text, "/")) std::replace(text.begin(), text.end(), ',', '/');
    std::vector<std::string> all;
    for (const std::string_view item : split(text, '/')) {
      if (!trim(item).empty() && all.size() < kMaxListedGpus) all.emplace_back(trim(item));
    }
    return all;
  }

  void read_backends() {
    const std::string backends = to_lower(value("backends"));
    names_backends_ = !backends.empty();
    may_have_workers_ = mentions(backends, "rpc");
    for (const std::string_view name : split(backends, ',')) {
      if (!trim(name).empty() && apis_.size() < kMaxListedGpus &&
          std::count(std::begin(kCpuBackends), std::end(kCpuBackends), trim(name)) == 0) {
        apis_.push_back(gpu_api_of(name));
      }
    }
    for (const char* name : kBackendColumns) {
      if (!backends.empty()) break;
      names_backends_ = names_backends_ || columns_.contains(name);
      if (is_on(name)) apis_.push_back(gpu_api_of(name));
    }
  }

  // A banner says more about each GPU than `gpu_info` does, so it is used where the two agree.
  void list_gpus() {
    const auto has_api = [&](ListedApi api) {
      return std::count(apis_.begin(), apis_.end(), api) > 0;
    };
    Gpus announced = evidence_.gpus;
    std::erase_if(announced, [&](const ListedGpu& gpu) {
      return names_backends_ && !is_worker(gpu) && !has_api(gpu.api) &&
             !has_api(ListedApi::kUnknown);
    });
    const bool has_backend_columns = names_backends_ && value("backends").empty();
    listed_ = read_gpu_info(value("gpu_info"), apis_.size() == 1 ? apis_[0] : ListedApi::kUnknown,
                            has_backend_columns ? '/' : ',');
    if (names_backends_ && apis_.empty()) std::erase_if(listed_, std::not_fn(is_worker));
    if (listed_.empty()) {
      listed_ = std::move(announced);
    } else {
      adopt_details(std::move(announced));
    }
  }

  void adopt_details(Gpus announced) {
    std::erase_if(announced, is_worker);
    const auto local = std::count_if(listed_.begin(), listed_.end(), std::not_fn(is_worker));
    if (std::ssize(announced) != local) return;
    auto details = announced.begin();
    for (ListedGpu& gpu : listed_) {
      if (is_worker(gpu)) continue;
      if (details->name.starts_with(gpu.name)) {
        gpu = {details->api, details->index, gpu.name, details->kind};
      }
      ++details;
    }
  }

  bool has_workers() const { return evidence_.uses_workers || is_on("rpc"); }

  bool has_devices() const {
    if (!listed_.empty() || has_workers()) return true;
    // Metal and Vulkan builds with a column for each backend never name their GPU.
    const bool would_name_gpus = !value("backends").empty() || is_on("cuda");
    return !apis_.empty() && !evidence_.found_no_gpu &&
           !(would_name_gpus && columns_.contains("gpu_info"));
  }

  CpuShare cpu_share() const {
    const bool has_no_main_gpu = value("split_mode") == "none" && number("main_gpu") < 0;
    if (!has_devices() || equal_ignoring_case(value("devices"), "none") || has_no_main_gpu) {
      return CpuShare::kAll;
    }
    const bool is_fitted = is_on("fit") || is_on("fit_target") || is_on("fit_min_ctx");
    if (evidence_.offloaded_no_layers || (value("n_gpu_layers") == "0" && !is_fitted)) {
      return is_on("no_op_offload") ? CpuShare::kAll : CpuShare::kAllButLargeBatches;
    }
    const std::string overrides = value("tensor_buft_overrides") + value("override_tensor");
    if (is_on("no_kv_offload") || evidence_.moved_tensors_to_cpu ||
        mentions_any(overrides, "=CPU|_Host")) {
      return CpuShare::kTensors;
    }
    const bool is_rearranged = is_fitted || mentions(overrides, "=");
    if (evidence_.left_layers_on_cpu || (is_on("n_cpu_moe") && evidence_.model_has_experts)) {
      return is_rearranged ? CpuShare::kTensors : CpuShare::kLayers;
    }
    return is_rearranged ? CpuShare::kUnknown : CpuShare::kNone;
  }

  // Gives each device the name under which it is listed, if it is.
  Gpus with_names(Gpus devices) const {
    for (ListedGpu& device : devices) {
      const auto listed = std::find_if(listed_.begin(), listed_.end(),
                                       [&](const ListedGpu& gpu) { return gpu.has_id_of(device); });
      if (listed != listed_.end()) device = *listed;
    }
    return devices;
  }

  // llama.cpp uses every card, and integrated GPUs only if there is no card. The list is empty
  // where the evidence cannot tell which those are.
  Gpus default_gpus() const {
    Gpus gpus = listed_;
    std::erase_if(gpus, is_worker);
    if (gpus.size() <= 1) return gpus;
    const auto any_is = [&](ListedGpu::Kind kind) {
      return std::any_of(gpus.begin(), gpus.end(),
                         [&](const ListedGpu& gpu) { return gpu.kind == kind; });
    };
    const ListedGpu first = gpus.front();
    if (any_is(ListedGpu::Kind::kUnknown) &&
        std::any_of(gpus.begin(), gpus.end(),
                    [&](const ListedGpu& gpu) { return gpu.name != first.name; })) {
      return {};
    }
    if (any_is(ListedGpu::Kind::kDiscrete) && any_is(ListedGpu::Kind::kIntegrated) &&
        value("split_mode") != "tensor") {
      const int64_t build = std::max(number("build_number"), evidence_.build_number);
      if (build >= kBuildsThatUseAnyGpu.first && build < kBuildsThatUseAnyGpu.second) return {};
      std::erase_if(gpus,
                    [](const ListedGpu& gpu) { return gpu.kind == ListedGpu::Kind::kIntegrated; });
    }
    return without_second_sightings(std::move(gpus));
  }

  // A build with two backends lists a card under each, and uses it under the first. It goes by PCI
  // addresses, which no listing shows, so only an equal name is taken for the same card.
  Gpus without_second_sightings(Gpus gpus) const {
    const ListedGpu first = gpus.front();
    if (apis_.size() > 1 && first.api == ListedApi::kUnknown && gpus.size() > 1) return {};
    std::erase_if(gpus, [&](const ListedGpu& gpu) {
      return gpu.api != first.api && gpu.name.starts_with(first.name);
    });
    return gpus.back().api == first.api ? gpus : Gpus();
  }

  // Returns the devices that -sm and -ts choose from, with RPC workers first. A GPU that no listing
  // names is included without a name.
  Gpus offered_devices(size_t shares) const {
    if (const std::vector<std::string> ids = items("devices"); !ids.empty() && ids[0] != "auto") {
      Gpus named(ids.size());
      std::transform(ids.begin(), ids.end(), named.begin(), ListedGpu::with_id);
      return with_names(std::move(named));
    }
    auto workers = static_cast<size_t>(std::count_if(listed_.begin(), listed_.end(), is_worker));
    Gpus gpus = default_gpus();
    if (gpus.empty() && (listed_.size() > workers || (workers == 0 && !apis_.empty()))) return {};
    if (workers == 0 && (has_workers() || may_have_workers_) && shares > gpus.size()) {
      workers = shares - gpus.size();
    }
    gpus.insert(gpus.begin(), std::max<size_t>(workers, has_workers() ? 1 : 0), {ListedApi::kRpc});
    return gpus;
  }

  Gpus chosen_devices() const {
    if (!evidence_.weight_holders.empty() && !evidence_.has_split_buffers) {
      return with_names(evidence_.weight_holders);
    }
    const std::vector<std::string> shares = items("tensor_split");
    Gpus offered = offered_devices(shares.size());
    if (offered.size() <= 1) return offered;
    if (value("split_mode") == "none") {
      const int64_t main = number("main_gpu");
      return main < std::ssize(offered) ? Gpus{offered[static_cast<size_t>(main)]} : Gpus();
    }
    const auto is_positive = [](const std::string& share) {
      return share.find_first_of("123456789") != std::string::npos;
    };
    // A split of all zeros is the default, which uses every device.
    if (std::none_of(shares.begin(), shares.end(), is_positive)) return offered;
    Gpus chosen;
    for (size_t index = 0; index < std::min(shares.size(), offered.size()); ++index) {
      if (is_positive(shares[index])) chosen.push_back(offered[index]);
    }
    return chosen;
  }

  const Properties& columns_;
  const RunEvidence& evidence_;
  bool names_backends_ = false;
  bool may_have_workers_ = false;  // Many builds list RPC whether they use it or not.
  std::vector<ListedApi> apis_;    // These are the build's GPU backends.
  Gpus listed_;
};

}  // namespace

RowPlacement place_row(const Properties& columns, const RunEvidence& evidence) {
  return RowPlacer(columns, evidence).place();
}

bool ran_wholly_on_one_gpu(const Result& result) {
  if (result.backend != "llama-bench") return true;
  // A stored device is either the devices that were used or, from earlier releases, all `gpu_info`.
  const std::string_view device = result.device;
  if (mentions(device, " + ") || parse_integer(device.substr(0, device.find("x ")))) return false;
  Properties columns = result.settings;
  columns["gpu_info"] = result.device;
  RunEvidence evidence;
  const std::string command = result.settings.text(setting_key::kCommand);
  const std::vector<std::string_view> words = split(command, ' ');
  evidence.read_flags(std::vector<std::string>(words.begin(), words.end()));
  return place_row(columns, evidence).is_wholly_on_one_gpu();
}

}  // namespace dyno
