// This is the only file that sees ggml's private interface. It fills in that interface's tables by
// field name, so that it compiles against versions with more or fewer entries.

#include <ggml-backend-impl.h>

#include <cstring>

#include "base/os/environment.h"
#include "plugin/admission.h"

namespace dyno::plugin {
namespace {

constexpr const char* kName = "dyno";

const PluginContext& plugin_context() {
  static const PluginContext surveyed = make_plugin_context();
  return surveyed;
}

// No exception may pass through ggml, which is C.
template <class Action>
bool succeeds(const Action& action) {
  try {
    action();
    return true;
  } catch (const std::exception& failure) {
    say(failure.what());
    return false;
  }
}

WeightBuffer& weights_of(ggml_backend_buffer_t buffer) {
  return *static_cast<WeightBuffer*>(buffer->context);
}

ggml_backend_buffer_i buffer_calls() {
  ggml_backend_buffer_i calls{};
  calls.free_buffer = [](ggml_backend_buffer_t buffer) { delete &weights_of(buffer); };
  calls.get_base = [](ggml_backend_buffer_t buffer) -> void* { return weights_of(buffer).base(); };
  calls.init_tensor = [](ggml_backend_buffer_t buffer, ggml_tensor* tensor) {
    return succeeds([&] { weights_of(buffer).place(*tensor); }) ? GGML_STATUS_SUCCESS
                                                                : GGML_STATUS_FAILED;
  };
  calls.set_tensor = [](ggml_backend_buffer_t buffer, ggml_tensor* tensor, const void* data,
                        size_t offset, size_t size) {
    const std::span bytes(static_cast<const uint8_t*>(data), size);
    if (!succeeds([&] { weights_of(buffer).write(*tensor, bytes, offset); })) std::abort();
  };
  calls.get_tensor = [](ggml_backend_buffer_t, const ggml_tensor* tensor, void* data, size_t offset,
                        size_t size) {
    const std::span bytes(static_cast<uint8_t*>(data), size);
    if (!succeeds([&] { WeightBuffer::read(*tensor, bytes, offset); })) std::abort();
  };
  calls.clear = [](ggml_backend_buffer_t buffer, uint8_t value) {
    std::memset(weights_of(buffer).base(), value, buffer->size);
  };
  return calls;
}

ggml_backend_dev_t registered_device();

ggml_backend_buffer_type_t weight_type() {
  static ggml_backend_buffer_type type = [] {
    ggml_backend_buffer_type made{};
    made.iface.get_name = [](ggml_backend_buffer_type_t) { return kName; };
    made.iface.get_alignment = [](ggml_backend_buffer_type_t) { return WeightBuffer::kAlignment; };
    made.iface.get_alloc_size = [](ggml_backend_buffer_type_t, const ggml_tensor* tensor) {
      return WeightBuffer::bytes_for(*tensor, plugin_context().kernels);
    };
    made.iface.alloc_buffer = [](ggml_backend_buffer_type_t own, size_t size) {
      const PluginContext& here = plugin_context();
      ggml_backend_buffer_t buffer = nullptr;
      succeeds([&] {
        buffer = ggml_backend_buffer_init(
            own, buffer_calls(),
            new WeightBuffer(size, here.kernels, here.machine.placement.default_threads, here.team),
            size);
      });
      return buffer;
    };
    made.device = registered_device();
    return made;
  }();
  return &type;
}

bool is_in_our_buffer(const ggml_tensor* tensor) {
  return tensor != nullptr && owner_of(*tensor).buffer != nullptr &&
         owner_of(*tensor).buffer->buft == weight_type();
}

bool is_read_in_place(const ggml_tensor& weights) {
  const ggml_tensor& owner = owner_of(weights);
  return owner.buffer != nullptr && ggml_backend_buffer_is_host(owner.buffer) &&
         owner.extra == nullptr && wanted_layout(owner) == WeightLayout::kInPlace;
}

// llama.cpp puts weights in the buffer type of the registered device, and results in that of a
// backend's device. Results must be in plain memory, shared with the CPU, so each backend has a
// device of its own that says so.
struct Instance {
  Executor executor{plugin_context()};
  ggml_backend_device device{};
  ggml_backend backend{};
};

Executor& executor_of(ggml_backend_t backend) {
  return static_cast<Instance*>(backend->context)->executor;
}

bool backend_supports(ggml_backend_dev_t device, const ggml_tensor* node) {
  if (node->op == GGML_OP_NONE || node->op == GGML_OP_VIEW || node->op == GGML_OP_RESHAPE ||
      node->op == GGML_OP_PERMUTE || node->op == GGML_OP_TRANSPOSE) {
    return true;
  }
  if (std::any_of(node->src + 1, std::end(node->src), is_in_our_buffer)) return false;
  if (is_in_our_buffer(node->src[0])) return can_multiply(*node, plugin_context().kernels);
  if (can_multiply(*node, plugin_context().kernels)) return is_read_in_place(*node->src[0]);
  return static_cast<Instance*>(device->context)->executor.takes_attention(*node);
}

ggml_backend_t start_backend(ggml_backend_dev_t device, const char* /*parameters*/) {
  static ggml_guid guid = {0x6c, 0x6c, 0x6d, 0x2d, 0x64, 0x79, 0x6e, 0x6f,
                           0x9b, 0x41, 0x07, 0xe2, 0x5a, 0xc3, 0x18, 0x7d};
  auto* instance = new Instance;
  instance->device = *device;
  instance->device.context = instance;
  instance->device.iface.get_buffer_type = [](ggml_backend_dev_t) {
    return ggml_backend_cpu_buffer_type();
  };
  instance->device.iface.supports_op = backend_supports;
  ggml_backend& backend = instance->backend;
  backend.guid = &guid;
  backend.device = &instance->device;
  backend.context = instance;
  backend.iface.get_name = [](ggml_backend_t) { return kName; };
  backend.iface.free = [](ggml_backend_t own) {
    if (environment_variable("LLM_DYNO_PLUGIN_LOG") == "1") say(executor_of(own).describe_work());
    delete static_cast<Instance*>(own->context);
  };
  backend.iface.graph_compute = [](ggml_backend_t own, ggml_cgraph* graph) {
    return succeeds([&] { executor_of(own).compute(*graph); }) ? GGML_STATUS_SUCCESS
                                                               : GGML_STATUS_FAILED;
  };
  return &backend;
}

void set_threads(ggml_backend_t backend, int threads) {
  executor_of(backend).set_threads(threads);
}

ggml_backend_reg_t registration() {
  static ggml_backend_reg entry = [] {
    ggml_backend_reg made{};
    made.api_version = GGML_BACKEND_API_VERSION;
    made.iface.get_name = [](ggml_backend_reg_t) { return kName; };
    made.iface.get_device_count = [](ggml_backend_reg_t) { return size_t{1}; };
    made.iface.get_device = [](ggml_backend_reg_t, size_t) { return registered_device(); };
    made.iface.get_proc_address = [](ggml_backend_reg_t, const char* name) {
      return std::string_view(name) == "ggml_backend_set_n_threads"
                 ? reinterpret_cast<void*>(set_threads)
                 : nullptr;
    };
    return made;
  }();
  return &entry;
}

ggml_backend_dev_t registered_device() {
  static ggml_backend_device device = [] {
    ggml_backend_device made{};
    made.reg = registration();
    made.iface.get_name = [](ggml_backend_dev_t) { return kName; };
    made.iface.get_description = [](ggml_backend_dev_t) {
      return "llm-dyno's CPU kernels; used without --device";
    };
    made.iface.get_memory = [](ggml_backend_dev_t, size_t* free, size_t* total) {
      *free = *total = 0;
    };
    made.iface.get_type = [](ggml_backend_dev_t) { return GGML_BACKEND_DEVICE_TYPE_ACCEL; };
    made.iface.get_props = [](ggml_backend_dev_t own, ggml_backend_dev_props* properties) {
      *properties = {};
      properties->name = kName;
      properties->description = ggml_backend_dev_description(own);
      properties->type = GGML_BACKEND_DEVICE_TYPE_ACCEL;
    };
    made.iface.init_backend = start_backend;
    made.iface.get_buffer_type = [](ggml_backend_dev_t) { return weight_type(); };
    // llama.cpp calls this for each weight tensor, to choose the tensor's buffer type.
    made.iface.supports_op = [](ggml_backend_dev_t, const ggml_tensor* node) {
      return can_multiply(*node, plugin_context().kernels) && is_in_our_buffer(node->src[0]) &&
             wanted_layout(*node->src[0]) == WeightLayout::kRepacked;
    };
    made.iface.supports_buft = [](ggml_backend_dev_t, ggml_backend_buffer_type_t type) {
      return type == weight_type() || ggml_backend_buft_is_host(type);
    };
    return made;
  }();
  return &device;
}

std::string mismatch() {
  return mismatch_between({DYNO_GGML_VERSION, DYNO_GGML_COMMIT}, running_ggml());
}

bool is_exact() {
  return is_same_build({DYNO_GGML_VERSION, DYNO_GGML_COMMIT}, running_ggml());
}

}  // namespace

extern "C" [[gnu::visibility("default")]] bool dyno_plugin_fits() {
  return mismatch().empty();
}

extern "C" [[gnu::visibility("default")]] bool dyno_plugin_is_exact() {
  return is_exact();
}

extern "C" [[gnu::visibility("default")]] ggml_backend_reg_t ggml_backend_init() {
  static ggml_backend_reg* const entry = []() -> ggml_backend_reg_t {
    try {
      void* other =
          is_exact() ? nullptr : find_in_other_plugin("dyno_plugin_is_exact", "ggml_backend_init");
      if (other == nullptr && mismatch().empty()) {
        plugin_context();
        return registration();
      }
      if (other == nullptr) other = find_in_other_plugin("dyno_plugin_fits", "ggml_backend_init");
      if (other != nullptr) return reinterpret_cast<ggml_backend_init_t>(other)();
      say("not loaded: " + mismatch());
    } catch (const std::exception& failure) {
      say(std::string("not loaded: ") + failure.what());
    }
    return nullptr;
  }();
  return entry;
}

}  // namespace dyno::plugin
