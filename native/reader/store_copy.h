// Appends runs from one of the block's two RunStores to the snapshot's columns for that store.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "reader/reading.h"

namespace opscope {

class StoreCopy {
 public:
  // `prefix` is "" for the ring, or "kept.".
  StoreCopy(Reading& reading, const std::string& prefix);

  Column& run(const std::string& name) { return reading_.column(prefix_ + "run." + name); }
  uint64_t size() const { return fields_.front().to.size(); }
  // 0 if the block has no such store.
  uint64_t capacity() const { return fields_.front().from.size(); }

  void copy_records(uint64_t position, uint64_t count);
  // Copies the events and details of the copied records from index `first` on. Those records must
  // not be torn, and must be consecutive in the store.
  void copy_events_and_details(uint64_t first);
  void check_copied_size();

  // Adds a run of which nothing is known yet.
  void add_blank_record();
  void add_event(OperatorId op, Span span);
  void add_word(uint64_t word) {
    details_.append(reinterpret_cast<const char*>(&word), sizeof word);
  }

  // For runs whose events and details have not been copied.
  void drop_records(uint64_t first, uint64_t end);
  // Drops the runs from index `first` on for whose index `is_dropped` is true.
  void drop_runs(uint64_t first, const std::function<bool(uint64_t)>& is_dropped);

 private:
  struct Field {
    ArrayView from;
    Column& to;
    uint64_t blank;
  };

  uint64_t events_in(uint64_t first, uint64_t end);
  uint64_t words_in(uint64_t first, uint64_t end);

  Reading& reading_;
  const std::string prefix_;
  std::string& details_;
  Column &operators_, &starts_, &durations_;
  std::vector<Field> fields_;
  std::vector<ArrayView> event_parts_;  // Two words, or three arrays before version 3.
  const ArrayView words_;
  uint64_t event_capacity_ = kAbsent;
};

}  // namespace opscope
