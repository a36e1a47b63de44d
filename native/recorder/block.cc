#include "recorder/block.h"

#include <algorithm>
#include <cstring>
#include <initializer_list>
#include <new>
#include <string>
#include <utility>

#include "recorder/histogram.h"

namespace opscope {
namespace {

constexpr uint64_t kCacheLine = 64, kPage = 4096;

// A run's record and details take as much memory as a dozen events. A large ring therefore has room
// for only one run per kEventsPerRun events. Otherwise a model with very few operators would need
// many times the memory.
constexpr uint64_t kEventsPerRun = 16, kMinRuns = 4096;
constexpr uint64_t kDetailWordsPerRun = 16;
constexpr uint64_t kTextPerOperator = 2048, kSpareText = 128 << 10;
constexpr uint64_t kFaultBytes = 256;
// The history covers six hours. For a model with very many operators it covers less, but at least
// one hour.
constexpr uint64_t kMaxMinutes = 360, kMinMinutes = 60, kMaxMinuteMarks = 1 << 18;
constexpr uint64_t kFlights = 32, kFlightDetailWords = 256, kMinFlightEvents = 256;
// Every operator must fit in an OperatorId, and no size computed from a capacity may overflow.
constexpr uint64_t kMaxCapacity = kNoOperator - 1;

}  // namespace

// Gives each array the next free range of the block, and lists the array in the block's header. If
// `pages` is null, the planner only adds up the sizes.
class Block::Planner {
 public:
  struct Field {
    const char* name;
    size_t offset;
    uint32_t bytes;
  };

  Planner(Pages* pages, Header& header) : pages_(pages), header_(header) {}
  uint64_t size() const { return end_; }

  template <class T>
  void values(Array<T>& array, uint64_t count, const std::string& name,
              uint64_t align = kCacheLine) {
    const uint64_t offset = place(array, count, align);
    describe(name, {{}, sizeof(T), sizeof(T), offset, count});
  }

  // The header lists each field of a record as a separate strided array. A reader therefore still
  // works after fields have moved within the record.
  template <class T>
  void records(Array<T>& array, uint64_t count, const std::string& name,
               std::initializer_list<Field> fields) {
    const uint64_t offset = place(array, count, kCacheLine);
    for (const Field& field : fields) {
      describe(name + "." + field.name, {{}, field.bytes, sizeof(T), offset + field.offset, count});
    }
  }

#define FIELD(record, field) {#field, offsetof(record, field), sizeof(record::field)}

  void totals(Array<Totals>& array, uint64_t count, const std::string& name) {
    records(array, count, name,
            {FIELD(Totals, count), FIELD(Totals, total_ns), FIELD(Totals, inverted_min_ns),
             FIELD(Totals, max_ns), FIELD(Totals, octaves), FIELD(Totals, changed_in),
             FIELD(Totals, count_before), FIELD(Totals, total_ns_before)});
  }

  void marks(Array<Mark>& array, uint64_t count, const std::string& name) {
    records(array, count, name, {FIELD(Mark, count), FIELD(Mark, total_ns)});
  }

  void histograms(HistogramStore& store, uint64_t series, const std::string& name) {
    values(store.low, histogram_cells(series), name + ".low");
    values(store.wide, histogram_cells(series), name, kPage);
  }

  void store(RunStore& store, uint64_t runs, uint64_t details, uint64_t events,
             const std::string& prefix) {
    records(store.runs, runs, prefix + "run",
            {FIELD(RunRecord, id), FIELD(RunRecord, started_at_ns), FIELD(RunRecord, duration_ns),
             FIELD(RunRecord, thread), FIELD(RunRecord, idle_ns), FIELD(RunRecord, concurrency),
             FIELD(RunRecord, flags), FIELD(RunRecord, cpu_ns), FIELD(RunRecord, usual_ns),
             FIELD(RunRecord, events_at), FIELD(RunRecord, event_count),
             FIELD(RunRecord, details_at), FIELD(RunRecord, tag_bytes),
             FIELD(RunRecord, shape_words), FIELD(RunRecord, error_bytes)});
    values(store.details, details, prefix + "details");
    values(store.event_operator, events, prefix + "event.operator");
    values(store.event_start_ns, events, prefix + "event.start_ns");
    values(store.event_duration_ns, events, prefix + "event.duration_ns");
  }

 private:
  template <class T>
  uint64_t place(Array<T>& array, uint64_t count, uint64_t align) {
    const uint64_t offset = (end_ + align - 1) / align * align;
    end_ = offset + count * sizeof(T);
    if (pages_) array = {reinterpret_cast<T*>(pages_->data() + offset), count};
    return offset;
  }

  void describe(const std::string& name, ArrayEntry entry) {
    if (!pages_) return;
    name.copy(entry.name, sizeof entry.name - 1);
    header_.arrays[header_.array_count++] = entry;
  }

  Pages* pages_;
  Header& header_;
  uint64_t end_ = sizeof(Header);
};

Block::Block(BlockSizes sizes) {
  if (std::max({sizes.operators, sizes.buffer_events, sizes.slow_runs}) > kMaxCapacity) {
    throw std::bad_alloc();
  }
  Planner measure(nullptr, *header_);
  lay_out(measure, sizes);
  Planner plan(&pages_.emplace(measure.size()), *header_);
  lay_out(plan, sizes);
  std::memcpy(header_->magic, kMagic, sizeof kMagic);
  header_->version = kBlockVersion;
  start();
}

bool Block::renew() noexcept {
  if (!pages_->renew()) return false;
  start();
  return true;
}

void Block::start() noexcept {
  std::memcpy(pages_->data(), header_.get(), sizeof(Header));
  counters[0].first_run_ns.set(kAbsent);
}

void Block::lay_out(Planner& plan, BlockSizes sizes) {
  plan.records(
      counters, 1, "counters",
      {FIELD(Counters, sequence), FIELD(Counters, clears), FIELD(Counters, operators),
       FIELD(Counters, text_bytes), FIELD(Counters, about), FIELD(Counters, fault_bytes),
       FIELD(Counters, oldest_run), FIELD(Counters, minutes_written),
       FIELD(Counters, oldest_minute), FIELD(Counters, first_run_ns), FIELD(Counters, anchor_ticks),
       FIELD(Counters, anchor_wall_ns), FIELD(Counters, ns_per_tick)});
  plan.values(fault, kFaultBytes, "fault");
  const uint64_t runs =
      std::min(sizes.buffer_events, std::max(kMinRuns, sizes.buffer_events / kEventsPerRun));
  plan.store(ring, runs, runs * kDetailWordsPerRun + kMaxDetailWords, sizes.buffer_events, "");

  plan.records(
      operators, sizes.operators, "operator",
      {FIELD(OperatorRecord, parent), FIELD(OperatorRecord, index), FIELD(OperatorRecord, order),
       FIELD(OperatorRecord, description_at), FIELD(OperatorRecord, description_bytes),
       FIELD(OperatorRecord, inputs_at), FIELD(OperatorRecord, inputs_bytes)});
  plan.values(text, sizes.operators * kTextPerOperator + kSpareText, "text");

  const uint64_t series = series_of(static_cast<OperatorId>(sizes.operators));
  plan.totals(subsets, kSubsets, "subsets");
  plan.totals(totals, series, "totals");
  plan.marks(cleared_subsets, kSubsets, "cleared.subsets");
  plan.marks(cleared_totals, series, "cleared.totals");
  plan.histograms(histograms, series, "histograms");

  const uint64_t depth = std::clamp(kMaxMinuteMarks / series, kMinMinutes, kMaxMinutes);
  plan.records(minutes, depth, "minute",
               {FIELD(MinuteRecord, number), FIELD(MinuteRecord, series)});
  plan.marks(minute_marks, depth * series, "minute.marks");
  plan.totals(side_totals, kFirstMinuteSeries + depth, "side.totals");
  plan.histograms(side_histograms, kFirstMinuteSeries + depth, "side.histograms");

  const uint64_t slots = 2 * std::max<uint64_t>(sizes.slow_runs, 1);
  kept_slot_events = std::min(sizes.operators, sizes.buffer_events);
  plan.values(kept_versions, slots, "kept.versions");
  plan.store(kept, slots, slots * kMaxDetailWords, slots * kept_slot_events + sizes.buffer_events,
             "kept.");

  plan.records(
      flights, kFlights, "flight",
      {FIELD(FlightRecord, is_active), FIELD(FlightRecord, start), FIELD(FlightRecord, thread),
       FIELD(FlightRecord, concurrency), FIELD(FlightRecord, reached), FIELD(FlightRecord, id),
       FIELD(FlightRecord, tag_bytes), FIELD(FlightRecord, shape_words)});
  plan.values(flight_details, kFlights * kFlightDetailWords, "flight.details");
  // A flight must not hold more events than the limit in Run::grow.
  const uint64_t scratch = std::min(std::max(sizes.operators, kMinFlightEvents),
                                    sizes.buffer_events + 2 * sizes.operators);
  plan.records(
      flight_events, kFlights * scratch, "flight.event",
      {FIELD(Event, start), FIELD(Event, end), FIELD(Event, op), FIELD(Event, is_duration)});
}

#undef FIELD

}  // namespace opscope
