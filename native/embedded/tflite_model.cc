#include "embedded/tflite_model.h"

#include <algorithm>
#include <iterator>

#include "embedded/child_check.h"
#include "embedded/tflite_canary.h"
#include "facts/sha256.h"

namespace opscope::embedded {
namespace {

using namespace tflite;

constexpr const char* kWhatARunIs = "; a run lasts from the graph's first node to its last";
constexpr const char* kNoSelfCheck =
    "this library cannot run a self-check, so only XNNPACK's public reports are read";

loaded_object object_holding(const void* address) {
  loaded_object object;
  if (!object_at(address, &object)) throw std::runtime_error("the runtime is in no library");
  return object;
}

std::string name_of_input(const Context* context, int tensor) {
  const char* const name = context->tensors[tensor].name;
  return name && *name ? name : "tensor_" + std::to_string(tensor);
}

}  // namespace

// The parameters of a partition start with its delegate.
InterpreterKey key_of(Context* context, const void* parameters) {
  return {*static_cast<const void* const*>(parameters),
          context->get_external_context(context, kCpuBackendContext)};
}

TfliteModel::TfliteModel(const InterpreterKey& key, const void* library)
    : key_(key), library_(library), has_self_check_(can_run_canary(object_holding(library))) {
  // Even whole runs are found by the hook. So a library that fails every check is left alone.
  try {
    if (has_self_check_) checked_layout("tflite", library, "native");
  } catch (const std::runtime_error&) {
    checked_layout("tflite", library, "builtin");
  }
  hook_.find_runs_with(this);
}

TfliteModel::~TfliteModel() { end_run("the run did not reach its last node"); }

// Interpreters can share a key. Those that are made before either has run count as one model.
bool TfliteModel::takes(const Context* context, const InterpreterKey& key) const {
  return key == key_ && (!has_run_ || part_of(context));
}

const TfliteModel::Part* TfliteModel::part_of(const Context* context) const {
  const auto found = std::find_if(parts_.begin(), parts_.end(),
                                  [&](const Part& part) { return part.context == context; });
  return found == parts_.end() ? nullptr : &*found;
}

void TfliteModel::enter(Context* context) {
  if (part_of(context)) return hook_.enter(context, 1);
  const Outline& outline = parts_.emplace_back(Part{context, outline_of(context), {}}).outline;
  hook_.enter(context, 1);
  const size_t subgraph = hook_.subgraph_count() - 1;
  for (const int tensor : outline.outputs) hook_.note_result(subgraph, tensor);
  for (const int tensor : outline.inputs) {
    declared_inputs_.emplace_back(name_of_input(context, tensor),
                                  hook_.declared_shape(subgraph, tensor));
  }
}

SessionInfo TfliteModel::session_info() const {
  std::string hashes;
  for (const Part& part : parts_) hashes += part.outline.hash;
  const std::string hash = sha256(hashes);
  const loaded_object library = object_holding(library_);
  const std::string path = library.position ? library.path : program_invocation_name;
  const auto version = reinterpret_cast<const char* (*)()>(own_address(&library, "TfLiteVersion"));

  SessionInfo session;
  session.model = {"model-" + hash.substr(0, 8), "graph-" + hash.substr(0, 16)};
  session.backend = "tflite";
  session.runtime = path.substr(path.rfind('/') + 1);
  session.runtime_version = version ? version() : "";
  session.options = R"({"xnnpack":"on"})";
  std::string inputs;
  for (const auto& [name, shape] : declared_inputs_) {
    std::string axes;
    for (const int size : shape) {
      axes += (axes.empty() ? "" : ",") + (size < 0 ? "null" : std::to_string(size));
    }
    inputs += (inputs.empty() ? "" : ",") + json_string(name) + ":[" + axes + ']';
  }
  session.dimensions = '{' + inputs + '}';
  return session;
}

void TfliteModel::start_capture() noexcept try {
  const auto attempt = [this](const std::string& level) -> Attempt {
    return {level, [this, level](const Allocate& allocate) {
              const std::string checked =
                  has_self_check_ ? checked_layout("tflite", library_, level) : "";
              std::optional<XnnpackLayout> layout;
              if (level == "native") layout = from_bytes<XnnpackLayout>(checked);
              auto recorder = allocate(estimate_size(hook_.node_count(), parts_.size() > 1));
              hook_.start(recorder, layout ? &*layout : nullptr);
              return recorder;
            }};
  };
  std::vector<Attempt> attempts = {attempt("builtin")};
  if (has_self_check_) attempts.insert(attempts.begin(), attempt("native"));
  std::unique_ptr<Capture> capture = Capture::start(session_info(), attempts);
  if (!capture) return;

  Description description = capture->description();
  if (!has_self_check_ && description.level == "builtin") description.reason = kNoSelfCheck;
  description.reason += kWhatARunIs;
  capture->set_description(std::move(description));
  for (Part& part : parts_) {
    for (const int tensor : part.outline.inputs) {
      const std::string name = name_of_input(part.context, tensor);
      part.input_numbers.push_back(capture->recorder()->input_number(name));
    }
  }
  capture_ = std::move(capture);
} catch (const std::exception& error) {
  warn("a TFLite model is not recorded");
  warn(error.what());
}

void TfliteModel::begin_run(const Context* context) noexcept {
  // The runtime can fail, or be cancelled, between two nodes.
  end_run("the run did not reach its last node");
  if (!has_run_ && !has_run_.exchange(true)) start_capture();
  const Part* const part = part_of(context);
  if (!capture_ || !part || !(run_ = capture_->begin())) return;
  for (size_t i = 0; i < part->input_numbers.size(); ++i) {
    const IntArray* const dims = context->tensors[part->outline.inputs[i]].dims;
    intptr_t shape[32];
    if (!dims || size_t(dims->size) > std::size(shape)) continue;
    std::copy(dims->begin(), dims->end(), shape);
    run_->add_input(part->input_numbers[i], shape, dims->size);
  }
  run_->start();
}

void TfliteModel::end_run(const char* error) noexcept {
  if (!run_) return;
  if (error) run_->set_error(error);
  capture_->end(std::exchange(run_, nullptr), last_end_);
}

Status TfliteModel::call(Subgraph& subgraph, const KernelCall& call) {
  if (is_in_node_) return subgraph.run(call);  // A node of a subgraph that another node runs.
  if (subgraph.is_first(call.node)) begin_run(call.context);
  const bool is_last = subgraph.is_last(call.node);

  // A kernel may throw. The run is the thread's only during a node, because no later node may come.
  struct InNode {
    explicit InNode(TfliteModel& model) : model(model) {
      model.is_in_node_ = true;
      if (model.run_) entry = model.capture_->recorder()->enter(model.run_);
    }
    ~InNode() {
      model.last_end_ = now();
      if (model.run_) model.capture_->recorder()->leave(entry);
      model.is_in_node_ = false;
    }
    TfliteModel& model;
    ThreadRuns::Entry entry;
  };
  const Status status = (InNode(*this), subgraph.run(call));
  if (status != kOk || is_last) end_run(status == kOk ? nullptr : "an operator failed");
  return status;
}

}  // namespace opscope::embedded
