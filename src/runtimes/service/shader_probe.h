#pragma once

#include <memory>
#include <string>

#include "runtimes/service/provider.h"

// The probe that the vulkan and metal runtimes share. Each brings its own copy of five shaders.
namespace dyno {

// Every work group has kShaderThreads threads, and adds 1 and its threads' results to one sum.
enum class ProbeShader {
  // A thread writes or adds up kShaderThreadWords words of a piece. Word i is i * kWordFactor.
  kFill,
  kRead,
  // A thread runs kShaderChains chains for `rounds` rounds, and adds up their last values. Chain c
  // of
  // thread t starts at t % 16 + c.
  kFloats,    // value = value * factor + addend
  kHalves,    // The same, in fp16.
  kIntegers,  // value = dot(the four signed bytes of value, those of factor) + addend
};

inline constexpr int kShaderThreads = 256;
inline constexpr int kShaderThreadWords = 256;
inline constexpr int kShaderChains = 16;
inline constexpr uint32_t kWordFactor = 2654435761;

// These are not constants of the shaders, so that no compiler can work the loops out.
struct ShaderArguments {
  uint32_t rounds = 0;
  uint32_t factor = 0;
  uint32_t addend = 0;
};

struct ShaderGpuFacts {
  protocol::GpuInfo info;
  int64_t free_bytes = 0;
  int64_t largest_piece_bytes = 0;
  bool is_software = false;
  // Engines then pass the arithmetic that these shaders reach.
  bool may_have_matrix_units = true;
  bool has_halves = false;
  bool has_integer_dot = false;
};

class ShaderGpu {
 public:
  struct Launch {
    ProbeShader shader;
    int groups;
    ShaderArguments arguments;
    int pieces = 1;   // The shader runs on this many pieces, side by side.
    int repeats = 1;  // Each repeat waits for the one before.
  };

  virtual ~ShaderGpu() = default;

  // Takes this many pieces of the GPU's own memory. It is called once, before any launch.
  virtual void allocate(int pieces, int64_t piece_bytes) = 0;
  // Waits for the launch to end, and returns the low 32 bits of its sum.
  virtual uint32_t run(const Launch& launch) = 0;
};

// The provider of a runtime that runs no model.
class ProbeOnlyProvider : public Provider {
 public:
  // `name` is a GPU's number or its name in describe(). If it is empty, all but software devices
  // are described.
  ProbeOnlyProvider(std::string backend, std::vector<ShaderGpuFacts> gpus, const std::string& name);

  protocol::Described describe() override;
  std::vector<Result> probe(int64_t max_buffer_bytes) override;
  std::unique_ptr<Session> load(const protocol::Load& request, protocol::Loaded& times) override;
  std::unique_ptr<Device> make_device(int threads) override;

 private:
  // `index` is a place in the constructor's list.
  virtual std::unique_ptr<ShaderGpu> open(size_t index) = 0;

  std::string backend_;
  std::vector<ShaderGpuFacts> gpus_;
  std::vector<size_t> chosen_;
};

}  // namespace dyno
