// Chooses how much a block holds: what the model and the settings need, or less if there is little
// room.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "recorder/layout.h"
#include "recorder/platform.h"

namespace opscope {

// What a hook knows of a model before it has run.
struct ModelSize {
  uint64_t operators = 0;
  uint64_t text_bytes = 0;  // For the descriptions of the operators and of their inputs.
  // How many events a timed run has. `most_events` does not hold for a model with loops.
  uint64_t least_events = 0, most_events = 0;
  bool has_loops = false;
};

// For a runtime that names its operators only as they run. It may add some to the model's nodes.
ModelSize estimate_size(uint64_t nodes, bool has_loops);

struct Needs {
  ModelSize model;
  uint64_t buffer_events = 1, sample_every = 1, slow_runs = 0;
  uint64_t about_bytes = 0, input_bytes = 0;
  bool is_in_file = false;  // Only a file has flights, because only other processes read them.
};

BlockSizes full_sizes(const Needs& needs);

// The totals, a few slow runs, and a ring of a few runs.
BlockSizes smallest_sizes(const Needs& needs);

// Returns the largest sizes that fit in the room's share. If none do, it returns the smallest. It
// returns nothing if those exceed `room.most`.
std::optional<BlockSizes> sizes_within(const Needs& needs, Room room);

// Says what a block lacks, as in "the ring holds ...". The text is empty if it lacks nothing.
std::string describe_cut(const Needs& needs, const BlockSizes& sizes);

}  // namespace opscope
