// This is the metal runtime, which only describes and probes. It opens Metal at run time and speaks
// to it through the Objective-C runtime, so building it needs none of Apple's frameworks.
#include <map>

#include "base/os/shared_library.h"
#include "metal_shaders.h"
#include "runtimes/service/shader_probe.h"

namespace dyno::metal {
namespace {

// The process ends after one probe, so no object is ever released.
using Object = void*;

// This is MTLSize.
struct Size {
  uint64_t width;
  uint64_t height = 1;
  uint64_t depth = 1;
};

constexpr uint64_t kSharedStorage = 0;
constexpr uint64_t kPrivateStorage = 2 << 4;
constexpr uint64_t kCompletedStatus = 4;

template <class Function>
Function metal_function(const char* name) {
  static const std::optional<SharedLibrary> metal =
      SharedLibrary::load("/System/Library/Frameworks/Metal.framework/Metal");
  const Function function = metal ? metal->function<Function>(name) : nullptr;
  if (function == nullptr) throw Unavailable("Metal's {} is missing. It needs macOS.", name);
  return function;
}

// The types of the arguments and of the answer must be exactly those of the method.
template <class Answer = Object, class... Arguments>
Answer send(Object receiver, const char* selector, Arguments... arguments) {
  return metal_function<Answer (*)(Object, void*, Arguments...)>("objc_msgSend")(
      receiver, metal_function<void* (*)(const char*)>("sel_registerName")(selector), arguments...);
}

Object string_of(const char* text) {
  return send(metal_function<Object (*)(const char*)>("objc_getClass")("NSString"),
              "stringWithUTF8String:", text);
}

std::string text_of(Object string) {
  return string == nullptr ? "" : send<const char*>(string, "UTF8String");
}

// A message to a null error gives null.
Object required(Object made, const char* action, Object error = nullptr) {
  if (made != nullptr) return made;
  throw Error("Metal could not {}. {}", action, text_of(send(error, "localizedDescription")));
}

class MetalGpu final : public ShaderGpu {
 public:
  explicit MetalGpu(Object device)
      : device_(device),
        queue_(required(send(device, "newCommandQueue"), "open the GPU")),
        sum_(buffer_of(sizeof(uint32_t), kSharedStorage)) {
    Object error = nullptr;
    Object library = send(device, "newLibraryWithSource:options:error:", string_of(kMetalShaders),
                          Object{}, &error);
    required(library, "compile the probe's shaders", error);
    for (const auto& [shader, name] : {std::pair{ProbeShader::kFill, "probe_fill"},
                                       {ProbeShader::kRead, "probe_read"},
                                       {ProbeShader::kFloats, "probe_floats"},
                                       {ProbeShader::kHalves, "probe_halves"}}) {
      Object function =
          required(send(library, "newFunctionWithName:", string_of(name)), "find a shader");
      pipelines_[shader] =
          send(device, "newComputePipelineStateWithFunction:error:", function, &error);
      required(pipelines_[shader], "compile a shader", error);
    }
  }

  void allocate(int pieces, int64_t piece_bytes) override {
    for (int piece = 0; piece < pieces; ++piece) {
      pieces_.push_back(buffer_of(piece_bytes, kPrivateStorage));
    }
  }

  // An encoder runs its dispatches one after another.
  uint32_t run(const Launch& launch) override {
    auto* sum = static_cast<uint32_t*>(send(sum_, "contents"));
    *sum = 0;
    Object commands = required(send(queue_, "commandBuffer"), "record a launch");
    Object encoder = required(send(commands, "computeCommandEncoder"), "record a launch");
    send<void>(encoder, "setComputePipelineState:", pipelines_.at(launch.shader));
    send<void>(encoder, "setBuffer:offset:atIndex:", sum_, uint64_t{0}, uint64_t{1});
    send<void>(encoder, "setBytes:length:atIndex:", &launch.arguments,
               uint64_t{sizeof launch.arguments}, uint64_t{2});
    for (int index = 0; index < launch.repeats * launch.pieces; ++index) {
      send<void>(encoder, "setBuffer:offset:atIndex:", pieces_[index % launch.pieces], uint64_t{0},
                 uint64_t{0});
      send<void>(encoder, "dispatchThreadgroups:threadsPerThreadgroup:",
                 Size{static_cast<uint64_t>(launch.groups)}, Size{kShaderThreads});
    }
    send<void>(encoder, "endEncoding");
    send<void>(commands, "commit");
    send<void>(commands, "waitUntilCompleted");
    if (send<uint64_t>(commands, "status") != kCompletedStatus) {
      required(nullptr, "finish a shader", send(commands, "error"));
    }
    return *sum;
  }

 private:
  Object buffer_of(uint64_t bytes, uint64_t options) const {
    return required(send(device_, "newBufferWithLength:options:", bytes, options),
                    "allocate its memory");
  }

  Object device_;
  Object queue_;
  Object sum_;
  std::vector<Object> pieces_;
  std::map<ProbeShader, Object> pipelines_;
};

// MTLCreateSystemDefaultDevice finds nothing in a program that does not link CoreGraphics.
std::vector<Object> list_devices() {
  Object all = metal_function<Object (*)()>("MTLCopyAllDevices")();
  std::vector<Object> devices(send<uint64_t>(all, "count"));
  for (uint64_t index = 0; index < devices.size(); ++index) {
    devices[index] = send(all, "objectAtIndex:", index);
  }
  return devices;
}

std::vector<ShaderGpuFacts> facts_of(const std::vector<Object>& devices) {
  std::vector<ShaderGpuFacts> all;
  for (Object device : devices) {
    ShaderGpuFacts& facts = all.emplace_back();
    facts.info.description = text_of(send(device, "name"));
    facts.info.memory_bytes = send<int64_t>(device, "recommendedMaxWorkingSetSize");
    facts.info.unified = send<bool>(device, "hasUnifiedMemory");
    facts.free_bytes = facts.info.memory_bytes;
    facts.largest_piece_bytes = send<int64_t>(device, "maxBufferLength");
    facts.has_halves = true;
  }
  return all;
}

class MetalProvider final : public ProbeOnlyProvider {
 public:
  MetalProvider(std::vector<Object> devices, const std::string& name)
      : ProbeOnlyProvider("metal", facts_of(devices), name), devices_(std::move(devices)) {}

 private:
  std::unique_ptr<ShaderGpu> open(size_t index) override {
    return std::make_unique<MetalGpu>(devices_[index]);
  }

  std::vector<Object> devices_;
};

}  // namespace
}  // namespace dyno::metal

int main(int count, char** words) {
  const std::string gpu = count > 1 ? words[1] : "";
  return dyno::serve_requests([&] {
    return std::make_unique<dyno::metal::MetalProvider>(dyno::metal::list_devices(), gpu);
  });
}
