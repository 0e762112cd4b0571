#include "runtimes/service/shader_probe.h"

#include <algorithm>
#include <bit>

#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"

namespace dyno {
namespace {

// Times are the host's, around a launch this long, beside which the wait for the GPU is nothing.
constexpr double kShaderSampleSeconds = 0.03;
constexpr int kShaderSamples = 12;
constexpr double kGpuSettlingSeconds = 0.5;
// This is sixteen times the largest cache that a GPU has, AMD's Infinity Cache of 128 MiB.
constexpr int64_t kGpuBufferBytes = 2 * kGibibyte;
constexpr int64_t kSmallGpuBufferBytes = kGibibyte;
constexpr int64_t kGroupBytes = int64_t{kShaderThreads} * kShaderThreadWords * sizeof(uint32_t);

class ShaderProber {
 public:
  ShaderProber(std::string backend, const ShaderGpuFacts& facts, ShaderGpu& gpu)
      : backend_(std::move(backend)), facts_(facts), gpu_(gpu) {}

  Result reading(int64_t max_buffer_bytes) {
    int64_t allowed =
        std::min(facts_.free_bytes / 2, facts_.is_software ? 32 * kMebibyte : kGpuBufferBytes);
    if (facts_.info.unified) allowed = std::min(allowed, max_buffer_bytes);
    const auto groups = static_cast<int>(
        std::max<int64_t>(1, std::min(allowed, facts_.largest_piece_bytes) / kGroupBytes));
    const int64_t piece_bytes = groups * kGroupBytes;
    const auto pieces = static_cast<int>(std::max<int64_t>(1, allowed / piece_bytes));
    gpu_.allocate(pieces, piece_bytes);
    gpu_.run({ProbeShader::kFill, groups, {.factor = kWordFactor}, pieces});
    const uint64_t words = piece_bytes / sizeof(uint32_t);
    const auto piece_sum = static_cast<uint32_t>(words / 2 * (words - 1) * kWordFactor + groups);
    Result result = sample(FixedTest::kBandwidth, Unit::kGigabytesPerSecond,
                           1e-9 * static_cast<double>(pieces * piece_bytes),
                           {ProbeShader::kRead, groups, {}, pieces}, piece_sum * pieces);
    result.settings.set(setting_key::kBufferBytes, pieces * piece_bytes);
    if (pieces * piece_bytes < kSmallGpuBufferBytes && !facts_.is_software) {
      result.warnings.push_back(
          {WarningCode::kSmallBuffer,
           fmt::format("the GPU read only {}, so its caches may have raised the bandwidth. Unload "
                       "its models and run 'llm-dyno probe --force'.",
                       format_bytes(pieces * piece_bytes))});
    }
    return result;
  }

  Result arithmetic(FixedTest test, ProbeShader shader) {
    constexpr uint32_t kRounds = 1024;  // fp16 counts exactly up to 2048.
    constexpr int kMaxGroups = 32768;
    const bool in_bytes = shader == ProbeShader::kIntegers;
    ShaderGpu::Launch launch{shader, 1, {kRounds, 1, 1}};
    uint32_t group_sum = 1;
    for (int thread = 0; thread < kShaderThreads; ++thread) {
      for (int chain = 0; chain < kShaderChains; ++chain) {
        const int last = thread % 16 + chain + static_cast<int>(kRounds);
        // A factor of 1 keeps only the lowest byte, so that chain counts in one signed byte.
        group_sum += static_cast<uint32_t>(in_bytes ? static_cast<int8_t>(last - 1) + 1 : last);
      }
    }
    gpu_.run(launch);  // The first launch compiles the shader.
    // A slow GPU must not be given work that its driver would take for a hang.
    while (launch.groups < kMaxGroups &&
           seconds_of(launch, group_sum * launch.groups) < kShaderSampleSeconds / 2) {
      launch.groups *= 2;
    }
    Result result = sample(
        test, Unit::kTeraOpsPerSecond,
        2e-12 * launch.groups * kShaderThreads * kShaderChains * kRounds * (in_bytes ? 4 : 1),
        launch, group_sum * launch.groups);
    result.settings.set(setting_key::kMatrixUnits, facts_.may_have_matrix_units);
    return result;
  }

 private:
  // `sum` is that of one repeat.
  double seconds_of(const ShaderGpu::Launch& launch, uint32_t sum) {
    const Stopwatch stopwatch;
    if (gpu_.run(launch) != sum * launch.repeats) {
      throw Error("the GPU gave the probe a wrong answer. Test its memory and its driver.");
    }
    return stopwatch.seconds();
  }

  Result sample(FixedTest test, Unit unit, double amount, ShaderGpu::Launch launch, uint32_t sum) {
    constexpr double kMaxRepeats = 256;
    double seconds = seconds_of(launch, sum);
    for (const Stopwatch settling;
         settling.seconds() < kGpuSettlingSeconds && !facts_.is_software;) {
      seconds = seconds_of(launch, sum);
    }
    launch.repeats = static_cast<int>(std::clamp(kShaderSampleSeconds / seconds, 1.0, kMaxRepeats));
    Result result{.kind = ResultKind::kProbe, .backend = backend_, .test = test, .unit = unit};
    result.settings.set(setting_key::kRuntimeDevice, facts_.info.name);
    for (int index = 0; index < kShaderSamples; ++index) {
      result.samples.push_back(amount * launch.repeats / seconds_of(launch, sum));
    }
    result.summarize();
    return result;
  }

  std::string backend_;
  const ShaderGpuFacts& facts_;
  ShaderGpu& gpu_;
};

}  // namespace

ProbeOnlyProvider::ProbeOnlyProvider(std::string backend, std::vector<ShaderGpuFacts> gpus,
                                     const std::string& name)
    : backend_(std::move(backend)), gpus_(std::move(gpus)) {
  std::vector<std::string> listing;
  for (size_t index = 0; index < gpus_.size(); ++index) {
    protocol::GpuInfo& info = gpus_[index].info;
    info.name = fmt::format("{}:{}", backend_, index);
    listing.push_back(fmt::format("{} is {}", info.name, info.description));
    if (name.empty() ? !gpus_[index].is_software
                     : name == info.name || name == std::to_string(index)) {
      chosen_.push_back(index);
    }
  }
  if (!chosen_.empty()) return;
  if (!name.empty() && !listing.empty()) {
    throw Unavailable("{} has no device {}. {}.", backend_, name, join(listing, "; "));
  }
  throw Unavailable(
      "{} finds no GPU{}. Install the GPU's driver for it, and run 'llm-dyno probe --force'.",
      backend_, listing.empty() ? "" : ", only software: " + join(listing, "; "));
}

protocol::Described ProbeOnlyProvider::describe() {
  protocol::Described described{.device = gpus_[chosen_.front()].info.description, .on_cpu = false};
  for (const size_t index : chosen_) described.gpus.push_back(gpus_[index].info);
  return described;
}

std::vector<Result> ProbeOnlyProvider::probe(int64_t max_buffer_bytes) {
  const ShaderGpuFacts& facts = gpus_[chosen_.front()];
  const std::unique_ptr<ShaderGpu> gpu = open(chosen_.front());
  ShaderProber prober(backend_, facts, *gpu);
  std::vector<Result> results{prober.reading(max_buffer_bytes)};
  results.push_back(prober.arithmetic(FixedTest::kFp32, ProbeShader::kFloats));
  if (facts.has_halves) {
    results.push_back(prober.arithmetic(FixedTest::kFp16, ProbeShader::kHalves));
  }
  if (facts.has_integer_dot) {
    results.push_back(prober.arithmetic(FixedTest::kInt8, ProbeShader::kIntegers));
  }
  return results;
}

std::unique_ptr<Session> ProbeOnlyProvider::load(const protocol::Load& /*request*/,
                                                 protocol::Loaded& /*times*/) {
  throw Unavailable("the {} runtime only probes. Run models through llama.cpp.", backend_);
}

std::unique_ptr<Device> ProbeOnlyProvider::make_device(int /*threads*/) {
  throw Unavailable("the {} runtime only probes. Time kernels with --backend llama.", backend_);
}

}  // namespace dyno
