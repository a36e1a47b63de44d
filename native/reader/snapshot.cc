#include "reader/snapshot.h"

#include <cstring>
#include <string_view>

#include "reader/reading.h"

namespace opscope {
namespace {

// The operator table only grows, and the writer publishes data before anything that refers to that
// data. This function reads in the opposite order, so every reference that it reads is valid.
void read_operators(Reading& reading) {
  const BlockView& block = reading.block;
  const uint64_t count = reading.series_count() - 1;
  Column &orders = reading.column("operator.order"),
         &outputs_bytes = reading.column("operator.outputs_bytes");
  const ArrayView order = block.array("operator.order", 1),
                  outputs = block.array("operator.outputs_bytes");
  for (uint64_t op = 0; op < count; ++op) {
    outputs_bytes.push_back(outputs.acquire(op));
    orders.push_back(order.acquire(op));
  }
  OperatorRecord::for_each_field([&](const std::string& field, auto, size_t) {
    if (field == "order" || field == "outputs_bytes" || field == "key") return;
    const uint64_t if_missing = field == "parent" || field == "index" ? kAbsent : 0;
    const std::string name = "operator." + field;
    append(reading.column(name), block.array(name, if_missing), 0, count);
  });
  Column& inputs_bytes = reading.column("operator.inputs_bytes");
  for (uint64_t op = 0; op < count; ++op) {
    if (orders[op] == 0) inputs_bytes[op] = 0;
  }
}

// Call this before `read_operators`, because the texts refer to the operators.
void read_described_runs(Reading& reading) {
  const BlockView& block = reading.block;
  const ArrayView bytes = block.array("described.bytes");
  const uint64_t count = reading.request.status_only
                             ? 0
                             : std::min(block.counter("described").acquire(), bytes.size());
  append(reading.column("described.bytes"), bytes, 0, count);
  append(reading.column("described.arena_bytes"), block.array("described.arena_bytes", kAbsent), 0,
         count);
  uint64_t total = 0;
  for (const int64_t size : reading.column("described.bytes")) total += size;
  reading.snapshot.texts["described.text"] = block.text("described.text", 0, total);
}

std::string description_in(const BlockView& block) {
  const ArrayView place = block.counter("about");
  for (;;) {
    const uint64_t about = place.acquire(), bytes = about & 0xffffffff;
    if (block.version() < 3) return block.text("text", about >> 32, bytes);
    std::string text =
        block.text("about", (about >> 32) % 2 * (block.array("about").size() / 2), bytes);
    if (place.recheck() == about) return text;
  }
}

void read_texts(Reading& reading) {
  const BlockView& block = reading.block;
  auto& texts = reading.snapshot.texts;
  texts["about"] = description_in(block);
  // Before the names of the inputs, to which it refers.
  const uint64_t classes =
      std::min<uint64_t>(block.counter("classes").acquire(), reading.column("class.count").size());
  texts["class.shapes"] = block.text("classes.shapes", 0, classes * kClassShapeBytes);
  for (const auto& [name, counter] : {std::pair("text", "text_bytes"),
                                      {"input_names", "input_bytes"},
                                      {"fault", "fault_bytes"},
                                      {"cut", "cut_bytes"}}) {
    texts[name] = block.text(name, 0, block.counter(counter).acquire());
  }
}

// Lists the names of the hosts that the runs refer to. The block's oldest name may be being
// overwritten, so it counts as lost.
void read_hosts(Reading& reading) {
  const ArrayView count = reading.block.counter("hosts_written");
  const uint64_t written = count.acquire();
  std::map<int64_t, int64_t> indexes;
  std::string& names = reading.snapshot.texts["hosts"];
  int64_t listed = 0;
  reading.set_counter("host", reading.block.counter("host", kAbsent).get(0));
  for (const char* column : {"run.host", "kept.run.host", "counters.host"}) {
    for (int64_t& host : reading.column(column)) {
      const auto [found, is_new] = indexes.try_emplace(host, -1);
      const uint64_t back = static_cast<uint16_t>(written - 1 - host);
      if (is_new && host >= 0 && back < written) {
        const uint64_t position = written - 1 - back;
        const std::string name =
            reading.block.text("hosts", position % kHosts * kHostBytes, kHostBytes);
        if (count.recheck() - position < kHosts) {
          names += name.substr(0, name.find_first_of(std::string{'\0', kFieldSeparator})) +
                   kFieldSeparator;
          found->second = listed++;
        }
      }
      host = found->second;
    }
  }
}

}  // namespace

uint64_t session_in(const std::byte* block, size_t size) {
  return BlockView(block, size).counter("session").acquire();
}

Snapshot take_snapshot(const std::byte* block, size_t size, const Request& request) {
  const BlockView view(block, size);
  for (;;) {
    Reading reading{view, request};
    read_totals(reading);
    request.records_only ? read_records(reading) : read_ring(reading);
    read_kept_runs(reading);
    if (!reading.is_of_one_session()) read_flights(reading);
    read_hosts(reading);
    read_histograms(reading);
    read_history(reading);
    read_described_runs(reading);
    read_operators(reading);
    read_texts(reading);
    // Retry if `clear` ran meanwhile, because the parts of the snapshot would not match each other.
    if (view.counter("clears").recheck() == reading.clears) return std::move(reading.snapshot);
  }
}

}  // namespace opscope
