#include "tflite/partition.h"

#include <algorithm>
#include <exception>
#include <unordered_map>

#include "tflite/inner_tensors.h"

namespace opscope::tflite {
namespace {

template <class T>
T& at(Address address) {
  return *reinterpret_cast<T*>(address);
}

Attribution follow_values(const Peek& peek, const XnnpackLayout& layout, const ValueIds& ids,
                          const std::vector<InnerOperator>& operators, const Graph& graph,
                          const std::vector<int>& nodes) {
  std::vector<DataFlow> flows;
  for (const InnerOperator& inner : operators) {
    flows.push_back(read_data_flow(peek, layout, inner.record));
  }
  return attribute_by_values(graph, nodes, flows, layout.tensor_map ? &ids : nullptr);
}

}  // namespace

Partition::Partition(Graph& graph, const Graph::Entry& entry, const ObservedCall& call,
                     const std::optional<XnnpackLayout>& layout)
    : kernel_(call.kernel), graph_(graph), node_(*entry.node) {
  const std::vector<int> nodes = graph.replaced_by(*entry.node);
  std::vector<InnerOperator> operators(call.reports.size());
  Attribution attribution;
  if (layout) {
    const Peek peek;
    if (auto found = find_operators(peek, *layout, call)) {
      operators = std::move(*found);
      layout_ = layout;
      runtime_ = at<Address>(kernel_ + layout->runtime);
      records_ = at<Address>(runtime_ + layout->records);
      record_count_ = at<Address>(runtime_ + layout->records + kWord);
      if (layout->tensor_map) value_ids_ = read_tensor_map(peek, kernel_ + layout->tensor_map);
      attribution = follow_values(peek, *layout, value_ids_, operators, graph, nodes);
      drop_contradictions(graph, call.reports, attribution);
    }
  }
  if (!layout_) attribution = attribute_by_order(graph, nodes, call.reports);

  const OperatorDescription whole = graph.describe(entry.index);
  for (size_t i = 0; i < attribution.size(); ++i) {
    const std::vector<int>& sources = attribution[i];
    if (!sources.empty() && i + 1 < attribution.size() && attribution[i + 1] == sources) continue;
    groups_.push_back({i + 1, operators[i]});
    sources_.push_back(sources);
    OperatorDescription& description = descriptions_.emplace_back();
    if (sources.empty()) {
      description.name = whole.name + '/' + std::to_string(i);
      description.op_type = call.reports[i].name;
    } else {
      description = graph.describe(sources.front());
      description.sources.clear();
      for (const int source : sources) description.sources.push_back(graph.name_of(source));
    }
    description.placement = whole.placement;
  }
}

std::optional<Values> Partition::read_values() const {
  if (!layout_) return std::nullopt;
  std::optional<Values> values = Values::read(*layout_, kernel_, value_ids_);
  return values && values->agree_with(graph_.tensors(), node_) ? std::move(values) : std::nullopt;
}

std::vector<OperatorId> Partition::enter(Recorder& recorder, OperatorId partition) const noexcept
    try {
  const std::optional<Values> values = read_values();
  const InnerTensors tensors(graph_, node_, sources_, values ? &*values : nullptr);
  std::vector<OperatorId> ids;
  for (size_t i = 0; i < descriptions_.size(); ++i) {
    OperatorDescription description = descriptions_[i];
    description.parent = partition;
    const OperatorId op = ids.emplace_back(recorder.add_operator(description));
    if (op == kNoOperator) return {};
    const std::vector<int>& group = sources_[i];
    recorder.first_seen(op, descriptions_of(tensors.inputs_of(group)),
                        group.empty() ? std::vector<Attribute>() : graph_.attributes_of(group[0]));
    recorder.first_ended(op, descriptions_of(tensors.outputs_of(group)));
  }
  return ids;
} catch (const std::exception& error) {
  recorder.note_fault(error.what());
  return {};
}

uint64_t Partition::describe(Run& run, const std::vector<OperatorId>& ids) const {
  const std::optional<Values> values = read_values();
  const InnerTensors tensors(graph_, node_, sources_, values ? &*values : nullptr);
  // Without the layout it is not known which nodes were fused, and so which tensors are written.
  if (!layout_ || !tensors.are_current() || ids.empty()) {
    run.forgo_description();
    return kAbsent;
  }
  // XNNPACK may do a part of a node's work early. The node's output is written by the last part.
  std::unordered_map<OperatorId, size_t> last_parts;
  for (size_t i = 0; i < ids.size(); ++i) last_parts[ids[i]] = i;
  for (size_t i = 0; i < ids.size(); ++i) {
    if (last_parts[ids[i]] != i) continue;
    const std::vector<int>& group = sources_[i];
    run.add_call(ids[i],
                 graph_.tensors().link(tensors.all_read_by(group), tensors.outputs_of(group)));
  }
  return values ? values->workspace_bytes() : kAbsent;
}

// Checks that the delegate's kernel still has the same xnn_runtime and records. No known build
// replaces them, but if a build did, the saved pointers would dangle.
bool Partition::is_same_runtime() const noexcept {
  return at<Address>(kernel_ + layout_->runtime) == runtime_ &&
         at<Address>(runtime_ + layout_->records) == records_ &&
         at<Address>(runtime_ + layout_->records + kWord) == record_count_;
}

void Partition::want_timestamps(bool wanted) {
  if (layout_ && is_same_runtime()) at<bool>(runtime_ + layout_->profiling) = wanted;
}

void Partition::add_timestamps(Run& run, const std::vector<OperatorId>& ids, Ticks start, Ticks end,
                               int64_t end_ns) noexcept {
  if (!is_same_runtime()) return;
  const int64_t start_ns = ns_of(at<timespec>(runtime_ + layout_->start));
  // An unchanged start means that this call ran nothing, and the timestamps are the previous
  // call's.
  if (start_ns == last_start_ns_) return;
  last_start_ns_ = start_ns;

  // Convert XNNPACK's CLOCK_MONOTONIC times to ticks. The two clocks drift apart by a few parts per
  // million, so clamp each time to keep the operators inside their partition.
  const double rate = ticks_per_ns();
  const auto ticks_at = [&](int64_t ns) {
    const auto before_end = static_cast<int64_t>(static_cast<double>(end_ns - ns) * rate);
    return end - std::min<Ticks>(std::max<int64_t>(before_end, 0), end - start);
  };
  // The call has evicted the timestamps from the caches. Prefetching lets the cache misses overlap.
  for (const Group& group : groups_) prefetch(&at<char>(group.last.record + layout_->ends));
  if (layout_->ends_indirect) {
    for (const Group& group : groups_) prefetch(at<const void*>(group.last.record + layout_->ends));
  }
  Ticks from = ticks_at(start_ns);
  for (size_t i = 0; i < ids.size(); ++i) {
    Address ends = groups_[i].last.record + layout_->ends;
    if (layout_->ends_indirect) ends = at<Address>(ends);
    const Ticks to =
        ticks_at(ns_of(at<timespec>(ends + groups_[i].last.last_step * sizeof(timespec))));
    run.add(ids[i], from, to);
    from = to;
  }
}

void Partition::add_reports(Run& run, const std::vector<OperatorId>& ids, Ticks start, Ticks end,
                            const std::vector<uint64_t>& microseconds) const noexcept {
  if (groups_.empty() || microseconds.size() != groups_.back().end) return;
  // Limit the sum of the operators' durations to the partition's duration, despite drift between
  // the two clocks. The limit is 1 ns lower to allow for rounding.
  uint64_t left_ns = std::max<uint64_t>(elapsed_ns(start, end), 1) - 1;
  size_t report = 0;
  for (size_t i = 0; i < ids.size(); ++i) {
    uint64_t duration_ns = 0;
    while (report < groups_[i].end) duration_ns += microseconds[report++] * 1000;
    duration_ns = std::min(duration_ns, left_ns);
    left_ns -= duration_ns;
    run.add_duration(ids[i], start, duration_ns);
  }
}

}  // namespace opscope::tflite
