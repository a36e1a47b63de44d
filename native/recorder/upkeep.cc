#include "recorder/upkeep.h"

#include <algorithm>
#include <cstring>
#include <string>

#include "recorder/clock.h"
#include "recorder/fork_guard.h"
#include "recorder/history.h"
#include "recorder/slow_runs.h"
#include "recorder/statistics.h"
#include "recorder/text.h"

namespace opscope {
namespace {

// Calls `visit(totals, cleared, earlier)` for each series, subset and shape class.
template <class Visit>
void for_each_totals(const Block& block, Visit visit) {
  for (const auto& [store, count] : {std::pair(&block.series, block.series_count()),
                                     std::pair(&block.subsets, uint64_t{kSubsets}),
                                     std::pair(&block.classes, block.sizes.classes)}) {
    for (uint64_t i = 0; i < count; ++i)
      visit(store->totals[i], store->cleared[i], store->earlier[i]);
  }
}

void forget_extremes(Totals& totals) {
  totals.inverted_min_ns.publish(0);  // Releases the copy that `set_extremes_aside` has made.
  totals.max_ns.publish(0);
}

void set_extremes_aside(Totals& totals, Earlier& earlier) {
  earlier.inverted_min_ns.set(
      std::max(earlier.inverted_min_ns.get(), totals.inverted_min_ns.get()));
  earlier.max_ns.set(std::max(earlier.max_ns.get(), totals.max_ns.get()));
  forget_extremes(totals);
}

void keep_abandoned_runs(const Block& block) {
  const Counters& counters = block.counters[0];
  for (uint64_t number = 0; number < block.flights.size; ++number) {
    FlightRecord& flight = block.flights[number];
    if (flight.is_active.get() != kActive) continue;
    if (flight.id.get() <= block.runs_written()) {
      flight.is_active.set(kFree);
      continue;
    }
    FlightOwner& owner = block.flight_owners[number];
    owner.session.set(counters.session.get());
    owner.pid.set(counters.pid.get());
    owner.host.set(counters.host.get());
    owner.anchor_ticks.set(counters.anchor_ticks.get());
    owner.anchor_wall_ns.set(counters.anchor_wall_ns.get());
    owner.ns_per_tick.set(counters.ns_per_tick.get());
    // From now on the id only tells which abandoned run is the oldest. The sequence only grows, and
    // is more than the number of runs.
    flight.id.set(counters.sequence.get());
    flight.is_active.publish(kLeftBehind);
  }
}

// A run that is undone may leave a sample in a histogram, or a minimum or a maximum.
void mend(const Block& block) {
  const SeqlockWrite change(block);  // If a commit was cut short, this has the same number.
  for_each_totals(block, [&](Totals& totals, Mark&, Earlier&) {
    if (totals.changed_in.get() != change.number()) return;
    totals.count.set(totals.count_before.get());
    totals.total_ns.set(totals.total_ns_before.get());
  });
  for (uint64_t index = 0; index < block.kept_versions.size; ++index) {
    if (block.kept_versions[index].get() % 2) remove_kept_run(block, index);
  }
  if (block.counters[0].clears.get() % 2) {
    // Only the dead session knew which samples were earlier sessions'. If none were, all can go.
    Statistics statistics(block.series.totals.items, block.histograms.counts());
    for (uint64_t series = 0; series < block.series_count(); ++series) {
      if (!block.series.earlier[series].count.get()) statistics.reset_distribution(series);
    }
    Statistics classes(block.classes.totals.items, block.class_histograms.counts());
    for (uint64_t number = 0; number < block.sizes.classes; ++number) {
      if (block.classes.earlier[number].count.get()) continue;
      classes.reset_distribution(number);
      for (uint64_t series = 0; number && series < block.series_count(); ++series) {
        block.class_row(number)[series].set(0);
      }
    }
    finish_clear(block);
  }
  keep_abandoned_runs(block);
}

// Returns the position of this host's name, which is added unless one of the newer names is the
// same. An older position would soon be overwritten.
uint64_t host_position(const Block& block) {
  char name[kHostBytes] = {};
  truncate_utf8(host_name(), sizeof name).copy(name, sizeof name);
  Cell& written = block.counters[0].hosts_written;
  const auto entry = [&](uint64_t position) {
    return &block.hosts[position % kHosts * kHostBytes];
  };
  for (uint64_t back = 1; back <= std::min(written.get(), kHosts / 2); ++back) {
    if (std::memcmp(entry(written.get() - back), name, sizeof name) == 0)
      return written.get() - back;
  }
  // Readers do not trust the oldest entry, which this overwrites.
  std::memcpy(entry(written.get()), name, sizeof name);
  written.publish(written.get() + 1);
  return written.get() - 1;
}

Baseline baseline_of(const Block& block) {
  const Statistics statistics(block.series.totals.items, block.histograms.counts());
  const Statistics side(block.side_totals.items, block.side_histograms.counts());
  Baseline baseline;
  if (block.runs_written() == 0 && !last_minute_series(block)) return baseline;
  for (uint64_t series = 0; series < block.series_count(); ++series) {
    const Totals& totals = block.series.totals[series];
    baseline.series.push_back({totals.count.get(), totals.total_ns.get(), statistics.save(series)});
  }
  const Statistics classes(block.classes.totals.items, block.class_histograms.counts());
  for (uint64_t number = 0; number < block.sizes.classes; ++number) {
    const Totals& totals = block.classes.totals[number];
    Baseline::Class& saved = baseline.classes.emplace_back();
    saved.runs = {totals.count.get(), totals.total_ns.get(), classes.save(number)};
    for (uint64_t series = 0; number && saved.runs.count && series < block.series_count();
         ++series) {
      saved.row.push_back(block.class_row(number)[series].get());
    }
  }
  for (uint64_t subset = 0; subset < kSubsets; ++subset) {
    baseline.subset_runs[subset] = block.subsets.totals[subset].count.get();
  }
  baseline.cleared = side.save(cleared_series(block.counters[0].clears.get()));
  if (const auto series = last_minute_series(block)) baseline.last_minute = side.save(*series);
  return baseline;
}

template <class T>
void zero(Array<T> array, uint64_t first = 0, uint64_t count = kAbsent) {
  std::memset(static_cast<void*>(array.items + first), 0,
              std::min(count, array.size - first) * sizeof(T));
}

}  // namespace

void finish_clear(const Block& block) {
  Counters& counters = block.counters[0];
  for_each_totals(block, [](Totals& totals, Mark& cleared, Earlier& earlier) {
    set_difference(cleared, totals, earlier);
    forget_extremes(totals);
  });

  const uint64_t first_run = counters.session_first_run.get();
  if (first_run <= counters.oldest_run.get()) counters.oldest_run.set(block.runs_written());
  for (uint64_t position = std::max(first_run, counters.oldest_run.get());
       position < block.runs_written(); ++position) {
    Cell16& flags = block.ring.runs.wrapped(position).flags;
    flags.set(flags.get() | kCleared);
  }
  for (uint64_t index = 0; index < block.kept_serials.size; ++index) {
    if (block.kept_serials[index].get() > first_run) remove_kept_run(block, index);
  }

  const uint64_t first_minute = counters.session_first_minute.get();
  counters.minutes_written.set(
      std::clamp(first_minute, counters.oldest_minute.get(),
                 std::max(counters.oldest_minute.get(), counters.minutes_written.get())));
  if (const auto series = last_minute_series(block)) forget_extremes(block.side_totals[*series]);
  counters.clears.publish(counters.clears.get() + 1);  // Releases all the stores above.
}

Baseline take_over(const Block& block, uint64_t session) {
  mend(block);
  Baseline baseline = baseline_of(block);
  const uint64_t host = host_position(block);
  Counters& counters = block.counters[0];
  const SeqlockWrite change(block);
  if (!baseline.series.empty()) {
    for_each_totals(block, [](Totals& totals, Mark& cleared, Earlier& earlier) {
      set_difference(earlier, totals, cleared);
      set_extremes_aside(totals, earlier);
    });
  }
  if (const auto series = last_minute_series(block)) {
    set_extremes_aside(block.side_totals[*series], block.side_earlier[*series]);
  }
  counters.session_first_run.set(block.runs_written());
  counters.session_first_minute.set(counters.minutes_written.get());
  counters.is_taken.set(0);
  // Announced, so that a reader does not take the values below for the last session's.
  counters.session.announce(session);
  counters.process.set(ForkGuard::process());
  counters.pid.set(process_id());
  counters.host.set(host);
  return baseline;
}

void give_up_ring_and_history(const Block& block) {
  mend(block);
  Counters& counters = block.counters[0];
  counters.oldest_run.announce(block.runs_written());
  counters.oldest_minute.announce(counters.minutes_written.get());
  counters.may_lose_lock.set(0);
  block.set_cut("a part of it gave up its ring and history, to make room in the folder");
  zero(block.ring.runs);
  zero(block.ring.details);
  zero(block.ring.events);
  zero(block.minutes);
  zero(block.minute_marks);
  zero(block.minute_classes);
  zero(block.minute_subsets);
  Statistics side(block.side_totals.items, block.side_histograms.counts());
  for (uint64_t series = kFirstMinuteSeries; series < block.side_totals.size; ++series) {
    side.reset_distribution(series);
  }
  zero(block.side_totals, kFirstMinuteSeries);
  zero(block.side_earlier);
  // Only a session uses these parts of the totals.
  for_each_totals(block, [](Totals& totals, Mark&, Earlier& earlier) {
    for (Cell* cell : {&totals.changed_in, &totals.count_before, &totals.total_ns_before,
                       &earlier.count, &earlier.total_ns}) {
      cell->set(0);
    }
    set_extremes_aside(totals, earlier);
  });
  for (uint64_t number = 0; number < block.flights.size; ++number) {
    if (block.flights[number].is_active.get()) continue;
    zero(block.flight_events, number * block.sizes.flight_events, block.sizes.flight_events);
  }
}

}  // namespace opscope
