#include "embedded/onnxruntime_session.h"

#include <algorithm>
#include <cstdlib>
#include <new>
#include <stdexcept>

#include "embedded/child_check.h"
#include "facts/machine.h"
#include "onnxruntime/api_table.h"
#include "onnxruntime/hook.h"

namespace opscope::embedded {

using namespace onnxruntime;

namespace {

constexpr uint32_t kVersionWithThreadsVariable = 29;

// The slots that tell of one kind of a session's values, such as its inputs.
struct ValueKind {
  Slot count, name;
};
constexpr ValueKind kInputs{kSessionGetInputCount, kSessionGetInputName};
constexpr ValueKind kOutputs{kSessionGetOutputCount, kSessionGetOutputName};
constexpr ValueKind kOverridable{kSessionGetOverridableInitializerCount,
                                 kSessionGetOverridableInitializerName};

std::vector<std::string> names_of(Address api, const void* session, ValueKind kind) {
  void* allocator = nullptr;
  size_t count = 0;
  require(api, kGetAllocatorWithDefaultOptions, &allocator);
  require(api, kind.count, session, &count);
  std::vector<std::string> names;
  while (names.size() < count) {
    char* name = nullptr;
    require(api, kind.name, session, names.size(), allocator, &name);
    names.emplace_back(name);
    require(api, kAllocatorFree, allocator, name);
  }
  return names;
}

// Some exporters name every free dimension "?". Bytes outside ASCII count as letters.
bool is_name(std::string_view symbol) {
  return symbol != "None" && std::any_of(symbol.begin(), symbol.end(), [](unsigned char byte) {
           return byte >= 0x80 || ((byte | 0x20) >= 'a' && (byte | 0x20) <= 'z');
         });
}

// An input's axes as a JSON list, like `declared_axes` in src/opscope/_profile/dimensions.py.
std::string axes_of(Address api, const void* session, Slot get_type, size_t position) {
  const auto type = made_by(api, get_type, kReleaseTypeInfo, session, position);
  const void* tensor = nullptr;  // It belongs to `type`.
  if (!type || !succeeds(api, kCastTypeInfoToTensorInfo, type.get(), &tensor) || !tensor)
    return "[]";
  size_t rank = 0;
  require(api, kGetDimensionsCount, tensor, &rank);
  std::vector<int64_t> sizes(rank);
  std::vector<const char*> symbols(rank, "");
  require(api, kGetDimensions, tensor, sizes.data(), rank);
  require(api, kGetSymbolicDimensions, tensor, symbols.data(), rank);
  std::string axes;
  for (size_t axis = 0; axis < rank; ++axis) {
    const std::string_view symbol = symbols[axis];
    const bool is_new = !std::count(symbols.begin(), symbols.begin() + axis, symbol);
    if (axis) axes += ',';
    axes += sizes[axis] >= 0            ? std::to_string(sizes[axis])
            : is_new && is_name(symbol) ? json_string(symbol)
                                        : "null";
  }
  return '[' + axes + ']';
}

// These two are like `threads_for` and `options_of` in _backends/onnxruntime/runtime.py.
std::optional<int64_t> threads_for(const CApi& api, const OrtOptions& options) {
  if (options.has_global_pool) return std::nullopt;
  if (options.threads > 0) return options.threads;
  const char* const variable = std::getenv("ORT_INTRA_OP_NUM_THREADS");
  const int asked =
      variable && api.version >= kVersionWithThreadsVariable ? std::atoi(variable) : 0;
  return asked > 0 ? asked : physical_cores();
}

std::string options_json(Address api, const void* given, const OrtOptions& options) {
  constexpr const char* kLevels[] = {"off", "basic", "extended", "all"};
  const bool spins = !given || text_from(api, kGetSessionConfigEntry, given,
                                         "session.intra_op.allow_spinning") != "0";
  const auto on_or_off = [](bool is_on) { return json_string(is_on ? "on" : "off"); };
  return "{\"optimization\":" + json_string(kLevels[std::min<size_t>(options.optimization, 3)]) +
         ",\"spinning\":" + on_or_off(spins) + ",\"arena\":" + on_or_off(options.has_arena) + '}';
}

bool is_on_accelerator(const Kernel& kernel) {
  const std::string& provider = kernel.description.placement;
  return provider != "CPUExecutionProvider" && provider != "XnnpackExecutionProvider" &&
         provider != "DnnlExecutionProvider";
}

std::string_view bytes_in(const opscope_ort_session& created) {
  return {static_cast<const char*>(created.bytes), created.size};
}

}  // namespace

std::unique_ptr<OrtSession> OrtSession::start(const opscope_ort_session& created,
                                              const OrtOptions& options) {
  const ApiBase& base = *static_cast<const ApiBase*>(created.api_base);
  std::unique_ptr<OrtSession> self(new OrtSession(c_api_of(base)));
  const Address api = self->api_.functions;

  std::string dimensions;
  for (const auto& [kind, get_type] :
       {std::pair(kInputs, kSessionGetInputTypeInfo),
        std::pair(kOverridable, kSessionGetOverridableInitializerTypeInfo)}) {
    size_t position = 0;
    for (const std::string& name : names_of(api, created.session, kind)) {
      if (!dimensions.empty()) dimensions += ',';
      dimensions += json_string(name) + ':' + axes_of(api, created.session, get_type, position++);
      self->input_names_.push_back(name);
    }
  }

  SessionInfo info;
  info.model = created.path ? model_in_file(created.path) : model_in_memory(bytes_in(created));
  info.backend = info.runtime = "onnxruntime";
  info.runtime_version = base.get_version();
  info.threads = threads_for(self->api_, options);
  info.dimensions = '{' + dimensions + '}';
  info.options = options_json(api, created.options, options);
  info.load_ns = created.load_ns;
  const auto hook = [&](const Allocate& allocate) { return self->hook(created, allocate); };
  self->capture_ = Capture::start(info, {{"native", hook}});
  if (!self->capture_) return nullptr;
  self->is_parallel_ = options.is_parallel && self->run_key_target_;
  for (const std::string& name : self->input_names_) {
    self->input_numbers_[name] = self->capture_->recorder()->input_number(name);
  }
  return self;
}

std::shared_ptr<Recorder> OrtSession::hook(const opscope_ort_session& created,
                                           const Allocate& allocate) {
  auto layout = from_bytes<Layout>(checked_layout("onnxruntime", created.api_base, "native"));
  layout.c_api = api_;
  const std::vector<Kernel> kernels = find_kernels(
      layout, address_of(created.session),
      created.path ? skim_model_file(created.path) : skim_model_bytes(bytes_in(created)));
  const std::shared_ptr<Recorder> recorder = allocate(size_of(kernels));
  attach(layout, kernels, recorder, names_of(api_.functions, created.session, kOutputs));
  recorder->set_may_replay(std::any_of(kernels.begin(), kernels.end(), is_on_accelerator));
  run_key_target_ = layout.run_key_target;
  return recorder;
}

OrtSession::~OrtSession() {
  for (const std::atomic<Pending*>& spare : spare_) delete spare.load();
}

Run* OrtSession::begin(const void* options) noexcept {
  const char* tag = nullptr;
  if (options) succeeds(api_.functions, kRunOptionsGetRunTag, options, &tag);
  return capture_->begin(tag ? tag : "");
}

void OrtSession::end(Run* run, void* status) noexcept {
  const Ticks ended = now();
  if (run && status) run->set_error(invoke<const char*>(api_.functions, kGetErrorMessage, status));
  capture_->end(run, ended);
}

OrtSession::Pending::~Pending() {
  if (own_options) invoke<void>(session.api_.functions, kReleaseRunOptions, own_options);
}

std::unique_ptr<OrtSession::Pending> OrtSession::start_elsewhere(Run* run,
                                                                 const void* options) noexcept {
  if (!run) return nullptr;
  std::unique_ptr<Pending> pending;
  for (auto spare = spare_.begin(); !pending && spare != spare_.end(); ++spare) {
    pending.reset(spare->exchange(nullptr, std::memory_order_acquire));  // Pairs with `finish`.
  }
  if (!pending) pending.reset(new (std::nothrow) Pending{*this});
  // New options are the same as none. Without any, the runtime would make its own.
  if (pending && !options && !pending->own_options) {
    if (!succeeds(api_.functions, kCreateRunOptions, &pending->own_options)) pending.reset();
  }
  run->start();
  if (!pending) {
    constexpr const char* kNoMemory = "there was not enough memory to record a run";
    capture_->recorder()->note_fault(kNoMemory);
    run->set_error(kNoMemory);
    end(run, nullptr);
    return nullptr;
  }
  pending->run = run;
  pending->options = options ? options : pending->own_options;
  if (run_key_target_) {
    capture_->recorder()->set_key(run, address_of(pending->options) + run_key_target_);
  }
  return pending;
}

void OrtSession::finish(std::unique_ptr<Pending> pending, void* status) noexcept {
  end(pending->run, status);
  for (auto spare = spare_.begin(); pending && spare != spare_.end(); ++spare) {
    pending.reset(spare->exchange(pending.release(), std::memory_order_acq_rel));
  }
}

}  // namespace opscope::embedded
