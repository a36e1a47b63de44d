#include "embedded/tflite_canary.h"

#include <algorithm>
#include <stdexcept>
#include <string>

#include "embedded/canaries.h"

namespace opscope::embedded {
namespace {

constexpr size_t kElements = 32768;  // In each of the canary's tensors.

struct Api {
  template <class Result, class... Arguments>
  Result call(const char* name, Arguments... arguments) const {
    void* const function = own_address(&library, name);
    if (!function) throw std::runtime_error(std::string("the library has no ") + name);
    return reinterpret_cast<Result (*)(Arguments...)>(function)(arguments...);
  }

  // For a function that returns a status.
  template <class... Arguments>
  void require(const char* name, Arguments... arguments) const {
    if (call<int>(name, arguments...)) throw std::runtime_error(name + std::string(" failed"));
  }

  // For a function that returns a pointer.
  template <class... Arguments>
  void* get(const char* name, Arguments... arguments) const {
    void* const result = call<void*>(name, arguments...);
    return result ? result : throw std::runtime_error(name + std::string(" failed"));
  }

  // For a function that returns a status, and a pointer in its last parameter.
  template <class... Arguments>
  void* make(const char* name, Arguments... arguments) const {
    void* made = nullptr;
    require(name, arguments..., &made);
    return made;
  }

  bool has(const char* name) const { return own_symbol(&library, name); }

  loaded_object library;
};

RunCanary load_in_interpreter(const Api& api, std::string_view canary) {
  void* const options = api.get("TfLiteInterpreterOptionsCreate");
  // Some builds apply XNNPACK only when they are asked to.
  if (api.has("TfLiteXNNPackDelegateCreate")) {
    void* const delegate = api.get("TfLiteXNNPackDelegateCreate", nullptr);
    api.call<void>("TfLiteInterpreterOptionsAddDelegate", options, delegate);
  }
  void* const model = api.get("TfLiteModelCreate", canary.data(), canary.size());
  void* const interpreter = api.get("TfLiteInterpreterCreate", model, options);
  api.require("TfLiteInterpreterAllocateTensors", interpreter);
  return [api, interpreter](float a, float b) {
    const auto data = [&](const char* tensor_at, int position) {
      return static_cast<float*>(
          api.get("TfLiteTensorData", api.get(tensor_at, interpreter, position)));
    };
    std::fill_n(data("TfLiteInterpreterGetInputTensor", 0), kElements, a);
    std::fill_n(data("TfLiteInterpreterGetInputTensor", 1), kElements, b);
    api.require("TfLiteInterpreterInvoke", interpreter);
    const float* const y = data("TfLiteInterpreterGetOutputTensor", 0);
    return std::vector<float>(y, y + kElements);
  };
}

RunCanary load_in_compiled_model(const Api& api, std::string_view canary) {
  constexpr int kCpu = 1;
  void* const environment = api.make("LiteRtCreateEnvironment", 0, nullptr);
  // In newer versions this function takes the environment first, and that may be null. An older
  // version takes the null for the model's address, and refuses it.
  constexpr const char* kCreateModel = "LiteRtCreateModelFromBuffer";
  void* model = nullptr;
  if (api.call<int>(kCreateModel, nullptr, canary.data(), canary.size(), &model)) {
    model = api.make(kCreateModel, canary.data(), canary.size());
  }
  void* const options = api.make("LiteRtCreateOptions");
  api.require("LiteRtSetOptionsHardwareAccelerators", options, kCpu);
  void* const compiled = api.make("LiteRtCreateCompiledModel", environment, model, options);

  // All three tensors have the first input's type, whose struct differs between versions.
  void* const graph = api.make("LiteRtGetModelSubgraph", model, size_t{0});
  alignas(8) char type[1024] = {};
  api.require("LiteRtGetRankedTensorType", api.make("LiteRtGetSubgraphInput", graph, size_t{0}),
              +type);
  struct alignas(64) Buffer {
    float elements[kElements], overread[16];  // XNNPACK may read a little past the end.
  };
  Buffer* const memory = new Buffer[3];
  std::vector<void*> buffers;
  for (int i = 0; i < 3; ++i) {
    buffers.push_back(api.make("LiteRtCreateTensorBufferFromHostMemory", +type, &memory[i],
                               sizeof(Buffer), nullptr));
  }
  return [api, compiled, memory, buffers](float a, float b) {
    std::fill_n(memory[0].elements, kElements, a);
    std::fill_n(memory[1].elements, kElements, b);
    std::fill_n(memory[2].elements, kElements, 0);
    api.require("LiteRtRunCompiledModel", compiled, size_t{0}, size_t{2}, &buffers[0], size_t{1},
                &buffers[2]);
    return std::vector<float>(memory[2].elements, memory[2].elements + kElements);
  };
}

}  // namespace

// The checker never runs the program itself, which is at position 0.
bool can_run_canary(const loaded_object& library) {
  const Api api{library};
  return library.position &&
         (api.has("TfLiteInterpreterCreate") || api.has("LiteRtCreateCompiledModel"));
}

RunCanary load_canary(const loaded_object& library) {
  const Api api{library};
  const auto load =
      api.has("TfLiteInterpreterCreate") ? load_in_interpreter : load_in_compiled_model;
  return load(api, tflite_canary());
}

}  // namespace opscope::embedded
