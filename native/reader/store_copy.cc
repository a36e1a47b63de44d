#include "reader/store_copy.h"

#include <algorithm>

namespace opscope {
namespace {

// Checks a count against the store's size, so that a sum of counts from a damaged file cannot
// overflow.
uint64_t within(uint64_t count, uint64_t most) {
  if (count > most) throw DamagedBlock("the recording claims more than its ring holds");
  return count;
}

// The value of a field that was not recorded.
uint64_t blank_of(const std::string& field) {
  for (const char* optional :
       {"session", "pid", "host", "idle_ns", "cpu_ns", "usual_ns", "thread", "concurrency"}) {
    if (field == optional) return kAbsent;
  }
  return 0;
}

}  // namespace

StoreCopy::StoreCopy(Reading& reading, const std::string& prefix)
    : reading_(reading),
      prefix_(prefix),
      details_(reading.snapshot.texts[prefix + "details"]),
      operators_(reading.column(prefix + "event.operator")),
      starts_(reading.column(prefix + "event.start_ns")),
      durations_(reading.column(prefix + "event.duration_ns")),
      words_(reading.block.array(prefix + "details")) {
  const BlockView& block = reading.block;
  for (const char* part : block.version() < 3 ? std::vector{"operator", "start_ns", "duration_ns"}
                                              : std::vector{"first", "second"}) {
    event_parts_.push_back(block.array(prefix + "event." + part));
    event_capacity_ = std::min(event_capacity_, event_parts_.back().size());
  }
  const bool has_events = event_capacity_ && !reading.request.status_only &&
                          !(reading.request.records_only && prefix.empty());
  RunRecord::for_each_field([&](const std::string& field, auto, size_t) {
    if (field == "shapes_hash") return;  // Only the writer uses it.
    const bool counts_details =
        field == "tag_bytes" || field == "shape_words" || field == "error_bytes";
    const bool counts_missing =
        field == "event_count" ? !has_events : counts_details && !words_.size();
    fields_.push_back(
        {counts_missing ? ArrayView(0) : block.array(prefix + "run." + field, blank_of(field)),
         run(field), blank_of(field)});
  });
}

void StoreCopy::copy_records(uint64_t position, uint64_t count) {
  for (const Field& field : fields_) append(field.to, field.from, position, count);
}

void StoreCopy::copy_events_and_details(uint64_t first) {
  if (first == size()) return;
  const uint64_t at = run("events_at")[first], known = starts_.size();
  const uint64_t count = within(events_in(first, size()), event_capacity_);
  if (event_parts_.size() == 3) append(operators_, event_parts_[0], at, count);
  append(starts_, event_parts_.rbegin()[1], at, count);
  append(durations_, event_parts_.back(), at, count);
  for (uint64_t i = known; event_parts_.size() == 2 && i < known + count; ++i) {
    const Span span = span_in(starts_[i], durations_[i]);
    operators_.push_back(operator_in(starts_[i], durations_[i]));
    starts_[i] = span.start_ns;
    durations_[i] = span.duration_ns;
  }
  words_.for_each_wrapped(run("details_at")[first], words_in(first, size()),
                          [&](uint64_t word) { add_word(word); });
}

// In a damaged file, all runs could point to the same events. Copying them would take memory that
// is quadratic in the file's size. A little overlap is allowed, because a live writer can give
// spare events to another run during the copy.
void StoreCopy::check_copied_size() {
  constexpr uint64_t kMaxUses = 8;
  within(operators_.size(), kMaxUses * event_capacity_);
  within(details_.size() / sizeof(uint64_t), kMaxUses * words_.size());
}

void StoreCopy::add_blank_record() {
  for (const Field& field : fields_) field.to.push_back(field.blank);
}

void StoreCopy::add_event(OperatorId op, Span span) {
  operators_.push_back(op);
  starts_.push_back(span.start_ns);
  durations_.push_back(span.duration_ns);
}

void StoreCopy::drop_records(uint64_t first, uint64_t end) {
  for (const Field& field : fields_)
    field.to.erase(field.to.begin() + first, field.to.begin() + end);
}

void StoreCopy::drop_runs(uint64_t first, const std::function<bool(uint64_t)>& is_dropped) {
  struct Place {
    uint64_t run, event, byte;
  };
  Place from{first, operators_.size() - events_in(first, size()),
             details_.size() - words_in(first, size()) * sizeof(uint64_t)};
  Place to = from;
  // Each turn handles a stretch of runs that are all dropped, or all kept.
  for (const uint64_t end = size(); from.run < end;) {
    const bool drops = is_dropped(from.run);
    uint64_t next = from.run + 1;
    while (next < end && is_dropped(next) == drops) ++next;
    const Place count{next - from.run, events_in(from.run, next),
                      words_in(from.run, next) * sizeof(uint64_t)};
    const auto move = [&](auto& items, uint64_t Place::* part) {
      if (!drops && to.*part != from.*part) {
        std::copy(items.begin() + from.*part, items.begin() + from.*part + count.*part,
                  items.begin() + to.*part);
      }
    };
    for (const Field& field : fields_) move(field.to, &Place::run);
    for (Column* column : {&operators_, &starts_, &durations_}) move(*column, &Place::event);
    move(details_, &Place::byte);
    for (const auto part : {&Place::run, &Place::event, &Place::byte}) {
      from.*part += count.*part;
      if (!drops) to.*part += count.*part;
    }
  }
  drop_records(to.run, size());
  for (Column* column : {&operators_, &starts_, &durations_}) column->resize(to.event);
  details_.resize(to.byte);
}

uint64_t StoreCopy::events_in(uint64_t first, uint64_t end) {
  const Column& counts = run("event_count");
  uint64_t events = 0;
  for (uint64_t i = first; i < end; ++i) events += within(counts[i], event_capacity_);
  return events;
}

uint64_t StoreCopy::words_in(uint64_t first, uint64_t end) {
  const Column &tags = run("tag_bytes"), &shapes = run("shape_words"), &errors = run("error_bytes");
  const Column& flags = run("flags");
  const uint64_t most = words_.size() * sizeof(uint64_t);
  uint64_t words = 0;
  for (uint64_t i = first; i < end; ++i) {
    words += words_for(within(tags[i], most)) + within(shapes[i], most) +
             words_for(within(errors[i], most)) + (most ? trace_id_words(flags[i]) : 0);
  }
  return words;
}

}  // namespace opscope
