#include "tflite/subgraph.h"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <utility>

namespace opscope::tflite {
namespace {

// The runtime sends this event to a subgraph's profiler after it has applied a delegate to the
// subgraph. It does not send the event when it reapplies that delegate after a resize.
constexpr const char* kDelegateApplied = "ModifyGraphWithDelegate";

// The vtable of Subgraph, by which `Subgraph::of` recognises a profiler as a Subgraph.
// Relaxed: every store writes the same address, and a thread can run a Subgraph only after that
// Subgraph has been constructed and passed to the thread.
std::atomic<Address> our_vtable{0};

Address vtable_of(const Profiler* profiler) {
  Address vtable;
  std::memcpy(&vtable, static_cast<const void*>(profiler), sizeof vtable);
  return vtable;
}

// Sets a variable, and restores its previous value at the end of the scope.
template <class T>
class Override {
 public:
  Override(T& variable, T value) : variable_(variable), before_(std::exchange(variable, value)) {}
  ~Override() { variable_ = before_; }

 private:
  T& variable_;
  T before_;
};

}  // namespace

Status call_without_profiler(const KernelCall& call) {
  if (!Subgraph::of(call.context)) return call();
  const Override<Profiler*> hidden(call.context->profiler, nullptr);
  return call();
}

Status dispatch(const KernelCall& call) {
  Subgraph* const subgraph = Subgraph::of(call.context);
  if (!subgraph) return call();
  return subgraph->finder() ? subgraph->finder()->call(*subgraph, call) : subgraph->run(call);
}

void after_delegation(Context* context) noexcept {
  if (Subgraph* const subgraph = Subgraph::of(context)) subgraph->reroute_plan();
}

uint64_t HeldBytes::take_sum() {
  uint64_t sum = 0;
  for (const auto& [owner, bytes] : std::exchange(by_owner_, {})) {
    if (bytes == kAbsent) return kAbsent;
    sum += bytes;
  }
  return sum;
}

void Capture::fail(const char* what) noexcept try {
  if (recorder) {
    recorder->note_fault(what);
  } else if (failure.empty()) {
    failure = what;
  }
} catch (const std::bad_alloc&) {
}

Subgraph::Subgraph(Context* context, size_t number, Capture& capture)
    : graph_(context, number), capture_(capture) {
  our_vtable.store(vtable_of(this), std::memory_order_relaxed);
}

Subgraph* Subgraph::of(const Context* context) {
  Profiler* const profiler = context->profiler;
  return profiler && vtable_of(profiler) == our_vtable.load(std::memory_order_relaxed)
             ? static_cast<Subgraph*>(profiler)
             : nullptr;
}

void Subgraph::arm(const std::vector<Graph::Entry>& nodes) {
  planned_.clear();
  for (const Graph::Entry& entry : nodes) {
    if (!entry.node->delegate) continue;
    applications_delegates_.insert(entry.node->delegate);
    hide_profiler_from_prepare(*entry.registration);
  }
  reroute_plan();
  graph_.context()->profiler = this;
}

void Subgraph::set_attached(bool attached) {
  for (Planned& planned : planned_) {
    attached ? void(reroute(*planned.entry.registration)) : restore(*planned.entry.registration);
    if (planned.partition) planned.partition->want_timestamps(attached);
  }
  graph_.context()->profiler = attached ? this : nullptr;
}

// Hooks every node of the execution plan. Applying a delegate may have moved nodes and freed
// partitions, so all saved pointers to them are dropped first.
void Subgraph::reroute_plan() noexcept try {
  planned_.clear();
  for (const Graph::Entry& entry : graph_.plan()) {
    Delegate* const delegate = entry.node->delegate;
    const bool is_runtimes_own = delegate && !applications_delegates_.count(delegate);
    if (is_runtimes_own) reroute(*delegate);
    if (!reroute(*entry.registration)) continue;
    const bool is_open = is_runtimes_own && graph_.type_of(entry.index) == kXnnpackKernel;
    planned_.push_back({entry, is_open, {}, nullptr});
  }
} catch (const std::exception& error) {
  capture_.fail(error.what());
}

void Subgraph::add_event(const char* tag, int type, uint64_t metric, int64_t, int64_t) try {
  if (type & kDelegateOperatorEvents) {
    microseconds_.push_back(metric);
    if (reports_) reports_->push_back({tag, metric});
  } else if (tag && std::strcmp(tag, kDelegateApplied) == 0) {
    reroute_plan();
  }
} catch (const std::exception& error) {
  capture_.fail(error.what());
}

Subgraph::Planned* Subgraph::find(const Node* node) noexcept {
  for (size_t tries = planned_.size(); tries > 0; --tries) {
    if (expected_ >= planned_.size()) expected_ = 0;
    Planned& planned = planned_[expected_++];
    if (planned.entry.node == node) return &planned;
  }
  return nullptr;
}

Subgraph::Site* Subgraph::site_of(Planned& planned, OperatorId parent) noexcept try {
  for (Site& site : planned.sites) {
    if (site.parent == parent) return site.op == kNoOperator ? nullptr : &site;
  }
  Site& site = planned.sites.emplace_back(Site{parent, kNoOperator, false, std::nullopt});
  OperatorDescription description = graph_.describe(planned.entry.index);
  description.parent = parent;
  site.op = capture_.recorder->add_operator(description);
  if (site.op == kNoOperator) return nullptr;
  const Operands inputs = graph_.tensors().inputs_of(*planned.entry.node);
  capture_.recorder->first_seen(site.op, descriptions_of(inputs),
                                graph_.attributes_of(planned.entry.index));
  return &site;
} catch (const std::exception& error) {
  capture_.fail(error.what());
  return nullptr;
}

// Every hooked node's call arrives here, from its trampoline through `dispatch`. This times the
// call, and adds the event to the thread's current run; see Run::add in recorder/run.h.
Status Subgraph::run(const KernelCall& call) {
  Run* const run = capture_.recorder ? capture_.recorder->threads().timed() : nullptr;
  const bool is_partition = call.node->delegate != nullptr;
  if (!run && !is_partition) return call();

  Planned* const planned = find(call.node);
  if (planned && planned->partition) planned->partition->want_timestamps(run != nullptr);
  Site* const site = run && planned ? site_of(*planned, run->enclosing) : nullptr;
  if (!site) return is_partition ? call_without_profiler(call) : call();
  run->reach(site->op);
  if (planned->is_open) return run_partition(*planned, *site, *run, call);

  const OperatorId op = site->op, parent = site->parent;
  const bool is_described = !site->has_ended | run->is_described();
  const Override inside(run->enclosing, op);
  const Ticks start = now();
  const Status status = is_partition ? call_without_profiler(call) : call();
  run->add(op, start, now());
  if (is_described && status == kOk) describe(*planned, parent, *run);
  return status;
}

Status Subgraph::run_partition(Planned& planned, Site& site, Run& run, const KernelCall& call) {
  ObservedCall observed{address_of(call.node->user_data), 0, 0, {}};
  const bool is_first = !planned.partition;
  const Override listening(reports_, is_first ? &observed.reports : nullptr);
  const bool needs_reports = is_first || !planned.partition->reads_timestamps();
  if (is_first) observed.from_ns = monotonic_ns();
  microseconds_.clear();

  const Ticks start = now();
  const Status status = needs_reports ? call() : call_without_profiler(call);
  observed.to_ns = monotonic_ns();
  const Ticks end = std::max(now(), start);

  if (status == kOk && is_first) observe(planned, observed);
  if (status == kOk && planned.partition) {
    Partition& partition = *planned.partition;
    if (!site.inner) site.inner = partition.enter(*capture_.recorder, site.op);
    if (partition.reads_timestamps()) {
      partition.add_timestamps(run, *site.inner, start, end, observed.to_ns);
    } else {
      partition.add_reports(run, *site.inner, start, end, microseconds_);
    }
  }
  run.add(site.op, start, end);
  if ((!site.has_ended | run.is_described()) && status == kOk) describe(planned, site.parent, run);
  return status;
}

// Notes a call that has just ended, if it is the operator's first or its run is described.
[[gnu::cold]] void Subgraph::describe(Planned& planned, OperatorId parent, Run& run) noexcept try {
  Site& site = *site_of(planned, parent);
  if (!std::exchange(site.has_ended, true)) {
    const Operands outputs = graph_.tensors().outputs_of(*planned.entry.node);
    capture_.recorder->first_ended(site.op, descriptions_of(outputs));
  }
  if (run.wants_call(site.op)) add_to_description(planned, site, run);
} catch (const std::exception&) {
  run.forgo_description();
}

void Subgraph::add_to_description(const Planned& planned, const Site& site, Run& run) {
  if (site.inner) {
    const uint64_t bytes = planned.partition->describe(run, *site.inner);
    capture_.held.note(planned.entry.node->delegate, bytes);
  }
  Tensors& tensors = graph_.tensors();
  const Node& node = *planned.entry.node;
  run.add_call(site.op, tensors.link(tensors.inputs_of(node), tensors.outputs_of(node)));
  if (&planned != &planned_.back()) return;
  capture_.held.note(this, graph_.arena_span());
  if (site.parent == kNoOperator) run.note_arena(capture_.held.take_sum());
}

void Subgraph::observe(Planned& planned, const ObservedCall& call) noexcept try {
  // The partition is recorded as a single operator unless everything below succeeds.
  planned.is_open = false;
  if (call.reports.empty()) return;
  if (capture_.learns_layout) {
    capture_.layout = learn_xnnpack_layout(call, graph_, *planned.entry.node);
    learn_xnnpack_values(*capture_.layout, call.kernel, graph_, *planned.entry.node);
  }
  planned.partition = std::make_unique<Partition>(graph_, planned.entry, call, capture_.layout);
  planned.is_open = true;
  if (capture_.layout && !planned.partition->reads_timestamps()) {
    capture_.fail(
        "XNNPACK's timestamps disagree with its reports, so a partition is timed by those");
  }
} catch (const std::exception& error) {
  capture_.fail(error.what());
}

}  // namespace opscope::tflite
