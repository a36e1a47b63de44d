#include "recorder/run_summary.h"

#include <algorithm>
#include <charconv>
#include <iterator>

#include "recorder/slow_runs.h"

namespace opscope {
namespace {

// Enough for most texts, so that each is allocated once.
constexpr size_t kTextBytes = 400;

// Appends at least `width` digits. Unlike printf, this does not depend on the application's locale.
void append_number(std::string& text, uint64_t number, ptrdiff_t width = 0, int base = 10) {
  char digits[20];
  const ptrdiff_t size = std::to_chars(digits, std::end(digits), number, base).ptr - digits;
  if (size < width) text.append(width - size, '0');
  text.append(digits, size);
}

}  // namespace

void Ranking::offer(OperatorId op, int64_t ns) {
  if (ns <= (size == kMost ? entries[kMost - 1].ns : 0)) return;
  size = std::min(size + 1, kMost);
  size_t at = size - 1;
  for (; at > 0 && entries[at - 1].ns < ns; --at) entries[at] = entries[at - 1];
  entries[at] = {op, ns};
}

std::string Ranking::text(const std::vector<std::string>& labels, const char* sign) const {
  std::string text;
  text.reserve(kTextBytes);
  for (size_t at = 0; at < size; ++at) {
    const auto [op, ns] = entries[at];
    if (at) text += ", ";
    text += op == kNoOperator ? std::string_view("(outside operators)") : labels.at(op);
    text += ' ';
    text += sign;
    const uint64_t us = (ns + 500) / 1000;
    append_number(text, us / 1000);
    text += '.';
    append_number(text, us % 1000, 3);
    text += " ms";
  }
  return text;
}

std::string RunSummary::name() const {
  std::string text;
  text.reserve(kTextBytes);
  append_number(text, session, 16, 16);
  text += '/';
  append_number(text, id);
  return text;
}

std::string RunSummary::shapes_text(const std::map<uint64_t, std::string>& names) const {
  std::string text;
  text.reserve(kTextBytes);
  for (size_t at = 0; at < shapes.size(); at += 2 + shapes[at + 1]) {
    if (at) text += ", ";
    if (const auto name = names.find(shapes[at]); name != names.end()) text += name->second;
    text += " [";
    for (size_t axis = 0; axis < shapes[at + 1]; ++axis) {
      if (axis) text += ", ";
      append_number(text, shapes[at + 2 + axis]);
    }
    text += ']';
  }
  return text;
}

void Summarizer::summarize(const Block& block, const Run& run, const RunRecord& record,
                           const RunRecord* usual, RunSummary& summary) {
  summary.session = record.session.get();
  summary.started_at_ns = record.started_at_ns.get();
  summary.duration_ns = record.duration_ns.get();
  summary.cpu_ns = record.cpu_ns.get();
  summary.usual_ns = record.usual_ns.get();
  summary.is_slow = is_outlier(summary.duration_ns, summary.usual_ns);
  summary.is_launch_only = run.is_launch_only_;
  summary.id = record.id.get();
  summary.tag = run.tag_;
  summary.shapes = run.shapes_;
  if (!run.event_count() || run.shares_key_ || run.lost_events_) return;

  const uint64_t operators = summary.operators = block.series_count() - 1;
  own_ns_.assign(operators + 1, 0);
  for (const Event* event = run.first_; event != run.next_; ++event) {
    add(block, event->op, run.span_of(*event).duration_ns);
  }
  const uint64_t spilled = run.overflow_ ? run.overflow_->series_count - 1 : 0;
  for (OperatorId op = 0; op < std::min(operators, spilled); ++op) {
    add(block, op, run.overflow_->statistics.total_ns(series_of(op)));
  }
  for (OperatorId op = 0; op < operators; ++op) summary.costliest.offer(op, own_ns_[series_of(op)]);

  if (!usual || usual->flags.get() & kTruncated) return;
  own_ns_[kRunSeries] += static_cast<int64_t>(summary.duration_ns - usual->duration_ns.get());
  for (uint64_t i = 0; i < usual->event_count.get(); ++i) {
    const PackedEvent& event = block.ring.events.wrapped(usual->events_at.get() + i);
    const auto ns = static_cast<int64_t>(span_in(0, event.second.get()).duration_ns);
    add(block, operator_in(event), -ns);
  }
  // Every operator varies a little. One that explains less than this was not the cause.
  const auto least_ns = static_cast<int64_t>((summary.duration_ns - summary.usual_ns) / 20);
  for (uint64_t series = 0; series <= operators; ++series) {
    const OperatorId op = series == kRunSeries ? kNoOperator : series - 1;
    if (own_ns_[series] >= least_ns) summary.slower.offer(op, own_ns_[series]);
  }
}

// A call's time is its operator's own time, and is not its parent's.
void Summarizer::add(const Block& block, OperatorId op, int64_t ns) {
  if (series_of(op) >= own_ns_.size()) return;
  const uint64_t parent = block.operators[op].parent.get();
  own_ns_[series_of(op)] += ns;
  // The parent is checked because the block may be a file that another process has damaged.
  own_ns_[parent < op ? series_of(parent) : kRunSeries] -= ns;
}

}  // namespace opscope
