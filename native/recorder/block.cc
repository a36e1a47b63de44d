#include "recorder/block.h"

#include <algorithm>
#include <cstring>
#include <new>
#include <utility>

#include "recorder/histogram.h"
#include "recorder/text.h"

namespace opscope {
namespace {

constexpr uint64_t kCacheLine = 64;

// Gives each array the next free range of the block, and lists it for the block's header.
class Planner {
 public:
  // If `memory` is null, the planner only adds up the sizes and counts the entries.
  Planner(std::byte* memory, uint64_t entry_count)
      : memory_(memory), end_(sizeof(Header) + entry_count * sizeof(ArrayEntry)) {
    if (memory) entries.reserve(entry_count);
  }

  uint64_t size() const { return (end_ + kPageBytes - 1) / kPageBytes * kPageBytes; }

  template <class T>
  void values(Array<T>& array, uint64_t count, const char* prefix, const char* name = "") {
    describe({prefix, name}, {{}, sizeof(T), sizeof(T), place(array, count), count});
  }

  // The header lists each field of a record as a separate strided array. A reader therefore still
  // works after fields have moved within the record.
  template <class T>
  void records(Array<T>& array, uint64_t count, const char* prefix, const char* name = "") {
    const uint64_t offset = place(array, count);
    T::for_each_field([&](const char* field, auto member, size_t at) {
      describe({prefix, name, ".", field},
               {{}, sizeof(std::declval<T>().*member), sizeof(T), offset + at, count});
    });
  }

  void totals(TotalsStore& store, uint64_t count, const char* name) {
    records(store.totals, count, name);
    records(store.cleared, count, "cleared.", name);
    records(store.earlier, count, "earlier.", name);
  }

  void histograms(HistogramStore& store, uint64_t series, uint64_t per_series, const char* name) {
    const uint64_t chunks = BucketCounts::chunks_for(series, per_series);
    store.chunks_per_series = per_series;
    values(store.low, histogram_cells(series), name, ".low");
    values(store.owners, chunks, name, ".owners");
    values(store.carries, chunks * kBucketsPerOctave, name, ".carries");
  }

  void store(RunStore& store, uint64_t runs, uint64_t details, uint64_t events,
             const char* prefix) {
    records(store.runs, runs, prefix, "run");
    values(store.details, details, prefix, "details");
    records(store.events, events, prefix, "event");
  }

  std::vector<ArrayEntry> entries;
  uint64_t entry_count = 0;

 private:
  template <class T>
  uint64_t place(Array<T>& array, uint64_t count) {
    const uint64_t offset = (end_ + kCacheLine - 1) / kCacheLine * kCacheLine;
    end_ = offset + count * sizeof(T);
    if (memory_) array = {reinterpret_cast<T*>(memory_ + offset), count};
    return offset;
  }

  void describe(std::initializer_list<const char*> name, ArrayEntry entry) {
    ++entry_count;
    if (!memory_) return;
    size_t at = 0;
    for (const std::string_view part : name) {
      at += part.copy(entry.name + at, sizeof entry.name - 1 - at);
    }
    entries.push_back(entry);
  }

  std::byte* memory_;
  uint64_t end_;
};

void lay_out(Planner& plan, BlockArrays& block, const BlockSizes& sizes) {
  plan.records(block.stored_sizes, 1, "sizes");  // First, so that `open` can find it.
  plan.records(block.counters, 1, "counters");
  plan.values(block.fault, kNoteBytes, "fault");
  plan.values(block.cut, kNoteBytes, "cut");
  plan.values(block.about, 2 * sizes.about_bytes, "about");
  plan.values(block.input_names, sizes.input_bytes, "input_names");
  plan.values(block.hosts, kHosts * kHostBytes, "hosts");
  plan.records(block.operators, sizes.operators, "operator");
  plan.values(block.text, sizes.text_bytes, "text");

  const uint64_t series = sizes.operators + 1, side_series = kFirstMinuteSeries + sizes.minutes;
  plan.totals(block.subsets, kSubsets, "subsets");
  plan.totals(block.series, series, "totals");
  plan.histograms(block.histograms, series, sizes.chunks, "histograms");

  plan.totals(block.classes, sizes.classes, "classes");
  plan.histograms(block.class_histograms, sizes.classes, sizes.side_chunks, "classes.histograms");
  plan.values(block.class_keys, sizes.classes, "classes.keys");
  plan.values(block.class_rows, (sizes.classes - 1) * series, "classes.rows");
  plan.values(block.class_shapes, sizes.classes * kClassShapeBytes, "classes.shapes");
  plan.records(block.described, kMaxClasses - 1, "described");
  plan.values(block.described_text, sizes.described_bytes, "described.text");

  plan.records(block.minutes, sizes.minutes, "minute");
  plan.values(block.minute_classes, sizes.minutes * sizes.classes, "minute.classes");
  plan.values(block.minute_subsets, sizes.minutes * kSubsetMarks, "minute.subsets");
  plan.records(block.minute_marks, sizes.minutes * series, "minute.marks");
  plan.records(block.side_totals, side_series, "side.totals");
  plan.records(block.side_earlier, side_series, "earlier.side.totals");
  plan.histograms(block.side_histograms, side_series, sizes.side_chunks, "side.histograms");

  plan.store(block.ring, sizes.runs, sizes.detail_words + kMaxDetailWords, sizes.events, "");

  const uint64_t kept = 2 * sizes.slow_runs;
  plan.values(block.kept_versions, kept, "kept.versions");
  plan.values(block.kept_serials, kept, "kept.serials");
  plan.store(block.kept, kept, kept * kMaxDetailWords,
             kept * sizes.kept_events + sizes.spare_events, "kept.");

  plan.records(block.flights, sizes.flights, "flight");
  plan.records(block.flight_owners, sizes.flights, "flight.owner");
  plan.values(block.flight_details, sizes.flights * kFlightDetailWords, "flight.details");
  plan.records(block.flight_events, sizes.flights * sizes.flight_events, "flight.event");
}

Planner planned(BlockArrays& block, const BlockSizes& sizes, std::byte* memory) {
  Planner counting(nullptr, 0);
  lay_out(counting, block, sizes);
  Planner plan(memory, counting.entry_count);
  lay_out(plan, block, sizes);
  return plan;
}

// Within these limits, every id and every place in a text fits in 32 bits, and no product of two
// sizes overflows.
bool is_reasonable(const BlockSizes& sizes) {
  bool are_small = true;
  BlockSizes::for_each_field([&](const char*, auto size, size_t) {
    are_small = are_small && sizes.*size < uint64_t{1} << 31;
  });
  return are_small &&
         std::max({sizes.minutes, sizes.slow_runs, sizes.chunks, sizes.side_chunks}) <= 1 << 16 &&
         sizes.flights <= kMaxFlights && sizes.classes >= 2 && sizes.classes <= kMaxClasses &&
         std::min({sizes.operators, sizes.runs, sizes.events, sizes.minutes}) > 0;
}

Header header_of(const Planner& plan) {
  Header header{{}, kBlockVersion, plan.entry_count};
  std::memcpy(header.magic, kMagic, sizeof kMagic);
  return header;
}

}  // namespace

uint64_t Block::bytes_for(const BlockSizes& sizes) {
  if (!is_reasonable(sizes)) throw std::bad_alloc();
  BlockArrays unused;
  return planned(unused, sizes, nullptr).size();
}

std::unique_ptr<Block> Block::create(const BlockSizes& sizes, Pages pages) {
  std::byte* const memory = pages.data();
  std::unique_ptr<Block> block(new Block(sizes, std::move(pages)));
  const Planner plan = planned(*block, sizes, memory);
  const Header header = header_of(plan);
  std::memcpy(memory, &header, sizeof header);
  std::memcpy(memory + sizeof header, plan.entries.data(), plan.entry_count * sizeof(ArrayEntry));
  block->stored_sizes[0] = sizes;
  block->counters[0].first_run_ns.set(kAbsent);
  block->counters[0].slot.set(random_id());
  return block;
}

std::unique_ptr<Block> Block::open(Pages pages) {
  std::byte* const memory = pages.data();
  if (pages.size() < kPageBytes) return nullptr;
  ArrayEntry first;
  std::memcpy(&first, memory + sizeof(Header), sizeof first);
  if (first.offset > pages.size() - sizeof(BlockSizes)) return nullptr;
  BlockSizes sizes;
  std::memcpy(&sizes, memory + first.offset, sizeof sizes);
  if (!is_reasonable(sizes) || bytes_for(sizes) != pages.size()) return nullptr;

  std::unique_ptr<Block> block(new Block(sizes, std::move(pages)));
  const Planner plan = planned(*block, sizes, memory);
  const Header header = header_of(plan);
  const bool is_ours = std::memcmp(memory, &header, sizeof header) == 0 &&
                       std::memcmp(memory + sizeof header, plan.entries.data(),
                                   plan.entry_count * sizeof(ArrayEntry)) == 0;
  return is_ours && block->is_safe_to_write() ? std::move(block) : nullptr;
}

bool Block::is_safe_to_write() const {
  const Counters& values = counters[0];
  const auto is_within = [](uint64_t at, uint64_t count, uint64_t size) {
    return at <= size && count <= size - at;
  };
  bool is_safe =
      values.operators.get() <= operators.size && values.classes.get() < class_keys.size &&
      values.text_bytes.get() <= text.size && values.described.get() <= described.size &&
      values.input_bytes.get() <= input_names.size && values.fault_bytes.get() <= fault.size &&
      runs_written() < uint64_t{1} << 62 && values.oldest_run.get() <= runs_written() &&
      runs_written() - values.oldest_run.get() <= ring.runs.size &&
      values.minutes_written.get() - values.oldest_minute.get() <= minutes.size;
  for (uint64_t op = 0; is_safe && op < values.operators.get(); ++op) {
    const OperatorRecord& record = operators[op];
    is_safe = (record.parent.get() == kAbsent || record.parent.get() < op) &&
              is_within(record.description_at.get(), record.description_bytes.get(),
                        values.text_bytes.get());
  }
  for (uint64_t number = 0, at = 0; is_safe && number < values.described.get(); ++number) {
    is_safe = is_within(at, described[number].bytes.get(), described_text.size);
    at += described[number].bytes.get();
  }
  for (uint64_t at = 0; is_safe && at < kept.runs.size; ++at) {
    // A record that is being written, or is empty, is never used.
    is_safe =
        kept_versions[at].get() % 2 || !kept_serials[at].get() ||
        is_within(kept.runs[at].events_at.get(), kept.runs[at].event_count.get(), kept.events.size);
  }
  return is_safe;
}

void Block::set_note(Array<char> note, Cell& bytes, std::string_view text) {
  text = truncate_utf8(text, note.size);
  if (text == std::string_view(note.items, std::min(bytes.get(), note.size))) return;
  bytes.announce(0);
  text.copy(note.items, text.size());
  bytes.publish(text.size());  // Releases the text.
}

}  // namespace opscope
