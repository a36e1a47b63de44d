#include "recorder/shape_classes.h"

#include <algorithm>

namespace opscope {

uint64_t ShapeClasses::search(const Run& run) {
  Cell& count = block_.counters[0].classes;
  const uint64_t key = run.size_.shape_class, rest = block_.class_keys.size - 1;
  uint64_t number = 0;
  while (number < count.get() && block_.class_keys[number].get() != key) ++number;
  if (number == count.get()) {
    if (number == rest || run.failed_) return rest;
    describe(number, run);
    block_.class_keys[number].set(key);
    count.publish(number + 1);  // Releases the description.
  }
  latest_key_ = key;
  return latest_ = number;
}

void ShapeClasses::describe(uint64_t number, const Run& run) {
  ByteCell* next = &block_.class_shapes[number * kClassShapeBytes];
  ByteCell* const end = next + kClassShapeBytes;
  for (size_t at = 0; at < run.shapes_.size(); at += 2 + run.shapes_[at + 1]) {
    const uint64_t input = run.shapes_[at] + 1, rank = run.shapes_[at + 1];
    if (input == 0 || input > 0xffff || rank > 0xff || 3 + rank > uint64_t(end - next)) continue;
    for (const uint64_t byte : {input & 0xff, input >> 8, rank}) next++->set(byte);
    for (uint64_t axis = 0; axis < rank; ++axis)
      next++->set(class_code_of(run.shapes_[at + 2 + axis]));
  }
  // A writer that was killed here may have left a longer description.
  for (; next != end; ++next) next->set(0);
}

void ShapeClasses::clear(const Baseline& baseline) {
  for (uint64_t number = 0; number < block_.class_keys.size; ++number) {
    const Baseline::Class& earlier = baseline.of_class(number);
    statistics_.reset_distribution(number, earlier.runs.histogram);
    if (!number || !block_.classes.totals[number].count.get()) continue;
    for (uint64_t series = 0; series < block_.series_count(); ++series) {
      block_.class_row(number)[series].set(earlier.in_row(series));
    }
  }
}

}  // namespace opscope
