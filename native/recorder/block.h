// The writer's view of the block. Block lays out the arrays and owns their memory. layout.h defines
// the records in those arrays.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>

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

constexpr uint64_t kMaxDetailWords = words_for(kTagBytes) + kShapeWords + words_for(kErrorBytes);

struct BlockSizes {
  uint64_t operators, buffer_events, slow_runs;
};

// Finished runs, and the details and events to which their records point.
struct RunStore {
  Array<RunRecord> runs;
  Array<Cell> details;
  Array<BasicCell<uint32_t>> event_operator;
  Array<Cell> event_start_ns, event_duration_ns;
};

struct HistogramStore {
  Array<Cell> wide;
  Array<ByteCell> low;

  BucketCounts counts() const { return {wide.items, low.items}; }
};

class Block {
 public:
  explicit Block(BlockSizes sizes);

  const std::byte* data() const { return pages_->data(); }
  size_t size() const { return pages_->size(); }

  // `move_to_file` and `renew` keep the block at the same address, so pointers into it stay valid.
  void move_to_file(int descriptor) { pages_->move_to_file(descriptor); }
  // Replaces the block with an empty one that is private to this process. If this fails, the block
  // must never be accessed again.
  [[nodiscard]] bool renew() noexcept;

  uint64_t runs_written() const { return totals[kRunSeries].count.get(); }
  bool is_outermost(OperatorId op) const { return operators[op].parent.get() == kAbsent; }

  Array<Counters> counters;
  Array<char> fault;
  Array<OperatorRecord> operators;
  Array<char> text;

  Array<Totals> totals, subsets, side_totals;
  Array<Mark> cleared_totals, cleared_subsets;
  HistogramStore histograms, side_histograms;
  Array<MinuteRecord> minutes;
  Array<Mark> minute_marks;  // One row for each minute. A row is as long as `totals`.

  RunStore ring;
  // Each slow run is in an even slot, and its usual run is in the next slot. Every slot has room
  // for `kept_slot_events` events. The remaining events are shared by the runs that need more.
  RunStore kept;
  Array<Cell> kept_versions;  // A seqlock for each slot: odd while the slot is being written.
  uint64_t kept_slot_events = 0;

  // Each flight has an equal share of `flight_details` and of `flight_events`.
  Array<FlightRecord> flights;
  Array<uint64_t> flight_details;
  Array<Event> flight_events;

 private:
  class Planner;
  void lay_out(Planner& plan, BlockSizes sizes);
  void start() noexcept;

  std::optional<Pages> pages_;
  const std::unique_ptr<Header> header_ = std::make_unique<Header>();
};

}  // namespace opscope
