#include "tflite/partition.h"

#include <algorithm>
#include <new>

#include "tflite/attribution.h"

namespace opscope::tflite {
namespace {

template <class T>
T& at(Address address) {
  return *reinterpret_cast<T*>(address);
}

Attribution follow_values(const Peek& peek, const XnnpackLayout& layout, Address kernel,
                          const std::vector<InnerOperator>& operators, const Graph& graph,
                          const std::vector<int>& nodes) {
  std::vector<DataFlow> flows;
  for (const InnerOperator& inner : operators) {
    flows.push_back(read_data_flow(peek, layout, inner.record));
  }
  if (!layout.tensor_map) return attribute_by_values(graph, nodes, flows, nullptr);
  const auto value_of = read_tensor_map(peek, kernel + layout.tensor_map);
  return attribute_by_values(graph, nodes, flows, &value_of);
}

}  // namespace

Partition::Partition(const Graph& graph, const Graph::Entry& entry, const ObservedCall& call,
                     const std::optional<XnnpackLayout>& layout)
    : kernel_(call.kernel) {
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
      attribution = follow_values(peek, *layout, kernel_, operators, graph, nodes);
      drop_contradictions(graph, call.reports, attribution);
    }
  }
  if (!layout_) attribution = attribute_by_order(graph, nodes, call.reports);

  const OperatorDescription whole = graph.describe(entry.index);
  for (size_t i = 0; i < attribution.size(); ++i) {
    const std::vector<int>& sources = attribution[i];
    if (!sources.empty() && i + 1 < attribution.size() && attribution[i + 1] == sources) continue;
    groups_.push_back({i + 1, operators[i]});
    auto& [description, inputs] = described_.emplace_back();
    if (sources.empty()) {
      description.name = whole.name + '/' + std::to_string(i);
      description.op_type = call.reports[i].name;
    } else {
      description = graph.describe(sources.front());
      description.sources.clear();
      for (const int source : sources) description.sources.push_back(graph.name_of(source));
      inputs = graph.inputs_of(sources.front(), entry.node);
    }
    description.placement = whole.placement;
  }
}

std::vector<OperatorId> Partition::enter(Recorder& recorder, OperatorId partition) const noexcept
    try {
  std::vector<OperatorId> ids;
  for (auto [description, inputs] : described_) {
    description.parent = partition;
    ids.push_back(recorder.add_operator(description));
    if (ids.back() == kNoOperator) return {};
    recorder.first_seen(ids.back(), inputs);
  }
  return ids;
} catch (const std::bad_alloc&) {
  recorder.note_fault("there was not enough memory to describe an operator");
  return {};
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
