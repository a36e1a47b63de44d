#include "reader/snapshot.h"

#include "reader/reading.h"

namespace opscope {
namespace {

constexpr const char* kOperatorFields[] = {"operator.parent",         "operator.index",
                                           "operator.description_at", "operator.description_bytes",
                                           "operator.inputs_at",      "operator.inputs_bytes"};

std::string text_in(const BlockView& block, const char* name, uint64_t at, uint64_t bytes) {
  if (bytes == 0) return {};
  const ArrayView<char> text = block.array<char>(name);
  if (bytes > text.size() || &text[at + bytes - 1] != &text[at] + (bytes - 1)) {
    throw DamagedBlock("the recording points outside its text");
  }
  return {&text[at], bytes};
}

// The operator table only grows, and the writer publishes data before anything that refers to that
// data. This function reads in the opposite order, so every reference that it reads is valid.
void read_operators(Reading& reading) {
  const BlockView& block = reading.block;
  const uint64_t count = reading.series_count() - 1;
  Column& orders = reading.column("operator.order");
  block.array("operator.order").for_each_wrapped(0, count, [&](const Cell& order) {
    orders.push_back(order.acquire());
  });
  for (const char* name : kOperatorFields)
    append(reading.column(name), block.array(name), 0, count);
  Column& inputs_bytes = reading.column("operator.inputs_bytes");
  for (uint64_t op = 0; op < count; ++op) {
    if (orders[op] == 0) inputs_bytes[op] = 0;
  }
  const uint64_t about = block.counter("about").acquire();
  reading.snapshot.about = text_in(block, "text", about >> 32, about & 0xffffffff);
  reading.snapshot.text = text_in(block, "text", 0, block.counter("text_bytes").acquire());
  reading.snapshot.fault = text_in(block, "fault", 0, block.counter("fault_bytes").acquire());
}

}  // namespace

Snapshot take_snapshot(const std::byte* block, size_t size, const Request& request) {
  const BlockView view(block, size);
  for (;;) {
    Reading reading{view, request, {}};
    read_totals(reading);
    read_ring(reading);
    read_kept_runs(reading);
    if (request.writer_is_dead) read_abandoned_runs(reading);
    read_histograms(reading);
    read_history(reading);
    read_operators(reading);
    // Retry if `clear` ran meanwhile, because the parts of the snapshot would not match each other.
    if (view.counter("clears").recheck() == reading.clears) {
      return std::move(reading.snapshot);
    }
  }
}

}  // namespace opscope
