// The writer's view of the block. Block lays out the arrays and owns their memory. layout.h defines
// the records in those arrays.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "recorder/bucket_counts.h"
#include "recorder/layout.h"
#include "recorder/platform.h"

namespace opscope {

template <class T>
struct Array {
  T* items = nullptr;
  uint64_t size = 0;

  T& operator[](uint64_t index) const { return items[index]; }
  // Indexes a ring buffer by a position that only grows.
  T& wrapped(uint64_t position) const { return items[position % size]; }
};

constexpr uint64_t kTagBytes = 64;
constexpr uint64_t kErrorBytes = 1024;
constexpr uint64_t kShapeWords = 1024;
constexpr uint64_t kMaxFieldBytes = 4096;  // For one field of an operator, such as its name.
constexpr uint64_t kNoteBytes = 256;       // For the block's `fault`, and for its `cut`.

constexpr uint64_t kMaxDetailWords =
    words_for(kTagBytes) + kShapeWords + words_for(kErrorBytes) + kTraceIdWords;
constexpr uint64_t kMaxFlights = 32, kFlightDetailWords = 256;

// Finished runs, and the details and events to which their records point.
struct RunStore {
  Array<RunRecord> runs;
  Array<Cell> details;
  Array<PackedEvent> events;
};

struct HistogramStore {
  Array<ByteCell> low;
  Array<Cell32> owners, carries;
  uint64_t chunks_per_series = 0;

  BucketCounts counts() const {
    return {low.items, owners.items, carries.items, chunks_per_series};
  }
};

// Totals, with what `clear` removed from them and what earlier sessions left in them.
struct TotalsStore {
  Array<Totals> totals;
  Array<Mark> cleared;
  Array<Earlier> earlier;
};

// The arrays of a block, which point into memory that something else owns.
struct BlockArrays {
  Array<BlockSizes> stored_sizes;
  Array<Counters> counters;
  // Why recording failed in part, and what the block lacks because there was little room.
  Array<char> fault, cut;
  Array<OperatorRecord> operators;
  Array<char> text, input_names, hosts;
  Array<char> about;  // Two halves. A new description is written to the half that is not in use.

  TotalsStore series, subsets;
  HistogramStore histograms;

  // The durations of each shape class's runs. `class_rows` has a row for each class but the first.
  // A row has the number of timed runs, and then each operator's time. `clear` changes the rows.
  TotalsStore classes;
  HistogramStore class_histograms;
  Array<Cell> class_keys, class_rows;
  Array<ByteCell> class_shapes;
  Array<DescribedRecord> described;
  Array<char> described_text;

  Array<MinuteRecord> minutes;
  // For each minute and class, the low 32 bits of what `minute_marks` has as a count.
  Array<Cell32> minute_classes;
  Array<Cell> minute_subsets;  // kSubsetMarks for each minute.
  Array<Mark> minute_marks;    // One row for each minute, with a mark for each series.
  Array<Totals> side_totals;
  Array<Earlier> side_earlier;
  HistogramStore side_histograms;

  RunStore ring;
  // Each slow run is at an even index, and its usual run is at the next.
  RunStore kept;
  Array<Cell> kept_versions;  // A seqlock for each kept run: odd while it is being written.
  Array<Cell> kept_serials;   // Each kept run's position in the ring plus one, or 0 for none.

  // Each flight has an equal share of `flight_details` and of `flight_events`.
  Array<FlightRecord> flights;
  Array<FlightOwner> flight_owners;
  Array<uint64_t> flight_details;
  Array<Event> flight_events;
};

class Block : public BlockArrays {
 public:
  // A whole number of pages. Throws std::bad_alloc if the sizes are past all reason.
  static uint64_t bytes_for(const BlockSizes& sizes);

  // Starts an empty block in zeroed memory of `bytes_for(sizes)`.
  static std::unique_ptr<Block> create(const BlockSizes& sizes, Pages pages);
  static std::unique_ptr<Block> create(const BlockSizes& sizes) {
    return create(sizes, Pages(bytes_for(sizes)));
  }

  // Returns null unless the memory holds a block with just the layout that this build would give
  // it, and with no value that could lead a writer outside an array.
  static std::unique_ptr<Block> open(Pages pages);

  const std::byte* data() const { return pages_.data(); }
  size_t size() const { return pages_.size(); }
  // Gives the memory back now. The block must not be accessed again.
  void release() noexcept { pages_.release(); }

  uint64_t runs_written() const { return series.totals[kRunSeries].count.get(); }
  uint64_t series_count() const { return counters[0].operators.get() + 1; }
  Cell* class_row(uint64_t number) const { return &class_rows[(number - 1) * series.totals.size]; }
  bool is_outermost(OperatorId op) const { return operators[op].parent.get() == kAbsent; }

  void set_fault(std::string_view text) const { set_note(fault, counters[0].fault_bytes, text); }
  void set_cut(std::string_view text) const { set_note(cut, counters[0].cut_bytes, text); }

  const BlockSizes sizes;

 private:
  Block(const BlockSizes& sizes, Pages pages) : sizes(sizes), pages_(std::move(pages)) {}
  static void set_note(Array<char> note, Cell& bytes, std::string_view text);
  bool is_safe_to_write() const;

  Pages pages_;
};

}  // namespace opscope
