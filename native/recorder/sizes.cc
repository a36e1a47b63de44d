#include "recorder/sizes.h"

#include <algorithm>
#include <cmath>

#include "recorder/block.h"
#include "recorder/text.h"

namespace opscope {
namespace {

// A run's record and details take as much memory as a dozen events. A large ring therefore has room
// for only one run per kEventsPerRun events. Otherwise a model with very few operators would need
// many times the memory.
constexpr uint64_t kEventsPerRun = 16, kMinRuns = 4096;
// The ring of a model with many operators fills with events long before it fills with runs. It
// still has room for this many, because a run that fails early has few events.
constexpr uint64_t kMinRunsOfLargeModel = 2048;
// On average. That is enough for a short tag or a trace id, and three inputs.
constexpr uint64_t kDetailWordsPerRun = 14;
// The history covers six hours. For a model with very many operators it covers less, but at least
// one hour.
constexpr uint64_t kMaxMinutes = 360, kMinMinutes = 60, kMaxMinuteMarks = 1 << 17;
constexpr uint64_t kMinFlightEvents = 256;
// An operator's durations spread over about four octaves for one input shape, and over about ten
// for traffic of every size.
constexpr uint64_t kChunks = 12, kSideChunks = 6, kFewChunks = 6;
constexpr uint64_t kFewSlowRuns = 4, kFewFlights = 4, kFewMinutes = 2, kFewRuns = 16;
constexpr uint64_t kFewClasses = 16;
// A described run takes about this much for each operator. A model with very many operators has
// room to describe fewer classes than it has, but at least one.
constexpr uint64_t kDescribedBytesPerOperator = 32, kDescribedBytesPerRun = 256;
constexpr uint64_t kMaxDescribedBytes = 1 << 20;
constexpr int kStepsPerHalving = 4, kSteps = 16 * kStepsPerHalving;

uint64_t scaled(uint64_t full, double factor, uint64_t least) {
  return std::max(static_cast<uint64_t>(static_cast<double>(full) * factor), std::min(full, least));
}

uint64_t bytes_of_a_described_run(const BlockSizes& sizes) {
  return kDescribedBytesPerRun + sizes.operators * kDescribedBytesPerOperator;
}

// The ring and the history shrink by `factor`. The slow runs matter more, so they shrink by less.
BlockSizes cut_sizes(BlockSizes sizes, double factor) {
  sizes.runs = scaled(sizes.runs, factor, kFewRuns);
  sizes.detail_words = scaled(sizes.detail_words, factor, 0);
  // A slow run is copied from the ring, so the ring must hold it and a usual run before it.
  sizes.events = scaled(sizes.events, factor, 4 * sizes.kept_events);
  sizes.minutes = scaled(sizes.minutes, factor, kFewMinutes);
  sizes.spare_events = scaled(sizes.spare_events, factor, 0);
  sizes.slow_runs = scaled(sizes.slow_runs, std::sqrt(factor), kFewSlowRuns);
  sizes.flights = scaled(sizes.flights, std::sqrt(factor), kFewFlights);
  sizes.flight_events = std::min(sizes.flight_events, sizes.events + 2 * sizes.operators);
  sizes.classes = scaled(sizes.classes, std::sqrt(factor), kFewClasses);
  sizes.described_bytes =
      scaled(sizes.described_bytes, factor, 2 * bytes_of_a_described_run(sizes));
  sizes.chunks = scaled(sizes.chunks, std::sqrt(factor), kFewChunks);
  return sizes;
}

}  // namespace

ModelSize estimate_size(uint64_t nodes, bool has_loops) {
  if (nodes == 0) return {};
  // A delegate adds an operator for each partition, and some for converting tensors.
  const uint64_t operators = 2 * nodes + 8;
  // The larger models are also the ones with long names.
  const uint64_t text_bytes = operators * (operators <= 32 ? 384 : 1024);
  return {operators, text_bytes + 2048, 1, nodes + std::max<uint64_t>(nodes / 2, 1), has_loops};
}

BlockSizes full_sizes(const Needs& needs) {
  const ModelSize& model = needs.model;
  BlockSizes sizes{};
  sizes.operators = std::max<uint64_t>(model.operators, 1);
  sizes.text_bytes = model.text_bytes;
  sizes.input_bytes = needs.input_bytes;
  sizes.about_bytes = needs.about_bytes;
  sizes.chunks = std::clamp(256 / sizes.operators, kChunks, kOctaves);
  sizes.side_chunks = kSideChunks;
  sizes.classes = kMaxClasses;
  const uint64_t described = bytes_of_a_described_run(sizes);
  sizes.described_bytes =
      std::min((kMaxClasses - 1) * described, std::max(kMaxDescribedBytes, 2 * described));

  const uint64_t events = needs.buffer_events;
  sizes.runs = std::min(events, std::max(kMinRuns, events / kEventsPerRun));
  // Before the limit below, because a model with many operators often has many inputs too.
  sizes.detail_words = sizes.runs * kDetailWordsPerRun;
  if (model.least_events) {
    const uint64_t filling = 2 * (events / model.least_events + 1) * needs.sample_every;
    sizes.runs = std::min(sizes.runs, std::max(filling, kMinRunsOfLargeModel));
  }
  sizes.events = events;
  if (!model.has_loops)
    sizes.events = std::clamp<uint64_t>(sizes.runs * model.most_events, 1, events);
  sizes.minutes = std::clamp(kMaxMinuteMarks / (sizes.operators + 32), kMinMinutes, kMaxMinutes);

  sizes.slow_runs = needs.slow_runs;
  sizes.kept_events = std::min(sizes.operators, sizes.events);
  sizes.spare_events = model.has_loops && needs.slow_runs ? events : 0;
  sizes.flights = needs.is_in_file ? kMaxFlights : 0;
  // A flight must not hold more events than the limit in Run::grow.
  sizes.flight_events = std::min(std::max(sizes.operators, model.has_loops ? kMinFlightEvents : 0),
                                 sizes.events + 2 * sizes.operators);
  return sizes;
}

BlockSizes smallest_sizes(const Needs& needs) { return cut_sizes(full_sizes(needs), 0); }

std::optional<BlockSizes> sizes_within(const Needs& needs, Room room) {
  const BlockSizes full = full_sizes(needs);
  if (Block::bytes_for(full) <= std::min(room.share, room.most)) return full;
  for (int step = 1; step < kSteps; ++step) {
    const BlockSizes sizes = cut_sizes(full, std::exp2(-double(step) / kStepsPerHalving));
    if (Block::bytes_for(sizes) <= std::min(room.share, room.most)) return sizes;
  }
  const BlockSizes smallest = smallest_sizes(needs);
  return Block::bytes_for(smallest) <= room.most ? std::optional(smallest) : std::nullopt;
}

std::string describe_cut(const Needs& needs, const BlockSizes& sizes) {
  const BlockSizes full = full_sizes(needs);
  if (sizes.runs >= full.runs && sizes.events >= full.events && sizes.minutes >= full.minutes) {
    return {};
  }
  const auto part = [&](uint64_t BlockSizes::* size) {
    return with_commas(sizes.*size) + " of " + with_commas(full.*size);
  };
  return "the ring holds " + part(&BlockSizes::runs) + " runs and " + part(&BlockSizes::events) +
         " events, the history " + part(&BlockSizes::minutes) + " minutes, and " +
         part(&BlockSizes::slow_runs) + " slow runs and " + part(&BlockSizes::classes) +
         " shape classes are kept";
}

}  // namespace opscope
