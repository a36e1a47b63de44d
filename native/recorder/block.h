// The writer's view of the flat block: it lays the arrays out and owns their memory.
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
  // For a ring, whose positions only grow.
  T& wrapped(uint64_t position) const { return items[position % size]; }
};

constexpr uint64_t kTagBytes = 64;
constexpr uint64_t kErrorBytes = 1024;
constexpr uint64_t kShapeWords = 1024;
constexpr uint64_t kMaxFieldBytes = 4096;  // Of one field of an operator, such as its name.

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

  // Neither changes the block's address, so pointers into it hold.
  void move_to_file(int descriptor) { pages_->move_to_file(descriptor); }
  // Makes it new, and private to this process. If that fails it must never be touched again.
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
  Array<Mark> minute_marks;  // A row as long as `totals` for each minute.

  RunStore ring;
  // Slow runs are in the even slots, each with a usual run after it. Every slot has events of its
  // own, and the rest of the events are for runs that need more.
  RunStore kept;
  Array<Cell> kept_versions;  // Odd while a slot is being written.
  uint64_t kept_slot_events = 0;

  // Each flight has an equal share of the other two.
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
