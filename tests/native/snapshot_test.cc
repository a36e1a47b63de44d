#include <atomic>
#include <chrono>
#include <thread>

#include "allocations.h"
#include "fixture.h"

namespace opscope::test {
namespace {

// Everything about this run follows from its mark, so a reader can tell a piece of any other.
void record_marked(Rig& rig, Ticks mark) {
  Run* run = rig.start();
  run->set_tag(std::to_string(mark));
  const intptr_t size = mark;
  run->add_input(0, &size, 1);
  rig.execute(run, {{0, mark}});
  rig.execute(run, std::vector<Step>(mark % 4, {1, mark}));
  rig.execute(run, {{2, 7}});
  if (mark % 3 == 0) run->set_error(std::string(1 + mark % 200, 'a' + mark % 26));
  rig.finish(run);
}

void check_marked(const SeenRun& run) {
  const int64_t mark = run.durations_ns.at(0), repeats = mark % 4;
  CHECK_EQ(run.tag, std::to_string(mark));
  CHECK_EQ(run.shapes, Numbers{0, 1, mark});
  CHECK_EQ(run.error, std::string(mark % 3 ? 0 : 1 + mark % 200, 'a' + mark % 26));
  CHECK_EQ(run.duration_ns, mark * (1 + repeats) + 7);
  CHECK_EQ(run.operators.size(), repeats + 2);
  for (int64_t i = 0; i < repeats + 2; ++i) {
    CHECK_EQ(run.operators[i], i == 0 ? 0 : i <= repeats ? 1 : 2);
    CHECK_EQ(run.starts_ns[i], i * mark);
    CHECK_EQ(run.durations_ns[i], i <= repeats ? mark : 7);
  }
}

void check_consistent(const Seen& seen) {
  const int64_t count = seen.latency.count;
  CHECK_EQ(seen.operators[0].count, count);
  CHECK_EQ(seen.operators[2].totals(), Numbers{count, 7 * count, count ? 7 : 0, count ? 7 : 0});
  CHECK_EQ(seen.operators[0].total_ns + seen.operators[1].total_ns + 7 * count,
           seen.latency.total_ns);
  CHECK_EQ(seen.counter("timed_runs"), count);
  CHECK_EQ(seen.counter("timed_ns"), seen.latency.total_ns);
  CHECK_EQ(seen.counter("overwritten_runs") + seen.runs.size(), count);
  CHECK(seen.counter("overwritten_runs") >= 0);
  CHECK(seen.latency.in_buckets() >= count);
  for (const SeenSeries& series : seen.operators) CHECK(series.in_buckets() >= series.count);
  int64_t id = seen.counter("runs_written") - seen.runs.size();
  for (const SeenRun& run : seen.runs) {
    CHECK_EQ(run.id, ++id);
    check_marked(run);
  }
  for (const SeenRun& run : seen.kept) {
    CHECK(run.id > seen.counter("runs_written") - count && run.id <= seen.counter("runs_written"));
    check_marked(run);
  }
  const Numbers &counts = seen.column("minute.count"), &totals = seen.column("minute.total_ns");
  int64_t in_minutes = 0;
  for (size_t at = 0; at < counts.size(); at += 4) {
    CHECK(counts[at] > 0);
    CHECK_EQ(counts[at + 1], counts[at]);
    CHECK_EQ(totals[at + 1] + totals[at + 2] + 7 * counts[at], totals[at]);
    CHECK(seen.column("minute.min_ns").at(at / 4) * counts[at] <= totals[at]);
    CHECK(seen.column("minute.max_ns").at(at / 4) * counts[at] >= totals[at]);
    in_minutes += counts[at];
  }
  CHECK(in_minutes <= count);
}

// A reader allocates all through its work. Changing the recorder at each allocation in turn
// reaches, every time, the interleavings that threads reach only by luck.
void interrupt_reader_everywhere(const std::function<void(Rig&)>& change) {
  for (uint64_t at = 0;; ++at) {
    Rig rig({24, 5, 1, 3});
    for (Ticks id = 1; id <= 20; ++id) record_marked(rig, id);
    const Block& block = rig.block();
    Snapshot snapshot;
    {
      const AllocationHook hook([&](uint64_t number) {
        if (number == at) change(rig);
        return true;
      });
      snapshot = take_snapshot(block.data(), block.size(), {});
      if (hook.count() <= at) return;
    }
    const Seen seen(std::move(snapshot));
    check_consistent(seen);
    for (const SeenRun& run : seen.runs) CHECK(run.id > 20 || run.tag == std::to_string(run.id));
  }
}

TEST(a_snapshot_drops_runs_overwritten_under_it) {
  interrupt_reader_everywhere([](Rig& rig) {
    for (Ticks id = 21; id <= 22; ++id) record_marked(rig, id);
  });
}

// By runs so long that their records, if believed, would claim more events than the ring holds.
TEST(a_snapshot_survives_being_lapped) {
  interrupt_reader_everywhere([](Rig& rig) {
    for (Ticks id = 21; id <= 70; ++id) record_marked(rig, 4 * id + 3);
  });
}

TEST(a_snapshot_drops_minutes_overwritten_under_it) {
  Rig rig({24, 5});
  Ticks mark = 0;
  const auto next_minute = [&] {
    ticks += kMinute;
    record_marked(rig, ++mark);
  };
  while (mark < rig.block().minutes.size) next_minute();
  const Block& block = rig.block();
  // The history's columns allocate many times each, so this misses none of them.
  constexpr uint64_t kStride = 7;
  for (uint64_t at = 0;; at += kStride) {
    const AllocationHook hook([&](uint64_t number) {
      if (number == at) next_minute();
      return true;
    });
    Snapshot snapshot = take_snapshot(block.data(), block.size(), {});
    if (hook.count() <= at) return;
    const Seen seen(std::move(snapshot));
    check_consistent(seen);
    const Numbers& numbers = seen.column("minute.number");
    CHECK_EQ(numbers.back() - numbers.front() + 1, numbers.size());
  }
}

TEST(a_snapshot_is_wholly_before_or_after_a_clear) {
  interrupt_reader_everywhere([](Rig& rig) {
    rig.clear();
    record_marked(rig, 21);
  });
}

// Eight threads write while this one checks snapshots. Says how many runs they made.
int64_t write_while_reading(Rig& rig) {
  constexpr Ticks kWriters = 8;
  std::atomic<bool> stop{false};
  std::atomic<int64_t> written{0};
  std::atomic<uint64_t> thread_ids[kWriters] = {};
  std::vector<std::thread> writers;
  for (Ticks writer = 0; writer < kWriters; ++writer) {
    writers.emplace_back([&, writer] {
      thread_ids[writer] = native_thread_id();
      Ticks runs = 0;
      while (runs < 100 || !stop) {
        // Every so often an outlier, and each writer's minutes turn over at its own pace.
        record_marked(rig, (runs % 7 ? runs % 50 : 1000 + runs) * kWriters + writer);
        ticks += 10 * kSecond;
        if (++runs % 16 == 0) std::this_thread::yield();
      }
      written += runs;
    });
  }
  for (int snapshots_with_runs = 0; snapshots_with_runs < 100;) {
    const Seen seen = rig.look();
    check_consistent(seen);
    for (const auto* runs : {&seen.runs, &seen.kept}) {
      for (const SeenRun& run : *runs) {
        CHECK_EQ(run.thread, thread_ids[run.durations_ns[0] % kWriters].load());
      }
    }
    snapshots_with_runs += !seen.runs.empty() && !seen.kept.empty();
    std::this_thread::yield();
  }
  stop = true;
  for (std::thread& writer : writers) writer.join();
  return written;
}

TEST(eight_writers_count_exactly_while_snapshots_are_taken) {
  Rig rig({256, 3, 1, 8});
  const int64_t written = write_while_reading(rig);
  const Seen seen = rig.look();
  check_consistent(seen);
  CHECK_EQ(seen.latency.count, written);
  CHECK_EQ(seen.latency.in_buckets(), written);
  CHECK(!rig.fault());
}

TEST(snapshots_stay_consistent_while_another_thread_clears) {
  Rig rig({256, 3, 1, 8});
  std::atomic<bool> stop{false};
  std::thread clearer([&] {
    for (; !stop; std::this_thread::sleep_for(std::chrono::milliseconds(5))) rig.clear();
  });
  const int64_t written = write_while_reading(rig);
  stop = true;
  clearer.join();
  CHECK_EQ(rig.look().counter("runs_written"), written);
}

// Short errors let the records wrap first, and long ones the details.
TEST(records_are_whole_and_reach_back_past_the_events) {
  for (const size_t error_bytes : {8, 200}) {
    const auto error_of = [&](int64_t id) { return std::string(error_bytes, 'a' + id % 26); };
    Rig rig({512});
    const auto record = [&](int64_t id) {
      Run* run = rig.start();
      run->set_tag(std::to_string(id));
      rig.execute(run, std::vector<Step>(8, {0, 1}));
      run->set_error(error_of(id));
      rig.finish(run);
    };
    int64_t written = 0;
    while (written < 1000) record(++written);
    const Block& block = rig.block();
    const auto look = [&] {
      Request request{0, true};
      request.records_only = true;
      const Seen seen(take_snapshot(block.data(), block.size(), request));
      int64_t id = seen.counter("runs_written") - seen.runs.size();
      for (const SeenRun& run : seen.runs) {
        CHECK_EQ(run.id, ++id);
        CHECK_EQ(run.tag, std::to_string(id));
        CHECK_EQ(run.error, error_of(id));
      }
      return seen.runs.size();
    };
    CHECK(look() > 3 * rig.look().runs.size());

    std::atomic<bool> stop{false};
    std::thread writer([&] {
      while (!stop) record(++written);
    });
    for (int i = 0; i < 200; ++i) look();
    stop = true;
    writer.join();
  }
}

TEST(snapshots_see_whole_operators_while_the_table_grows) {
  constexpr OperatorId kCount = 300;
  Rig rig({64, kCount});
  std::thread writer([&] {
    for (OperatorId op = 3; op < kCount; ++op) {
      rig.define(std::to_string(op));
      std::this_thread::yield();
      rig.first_seen(op, {{std::to_string(op), "int8", true, {}, 0, 0}});
      rig.record({{op, 1}});
    }
  });
  for (bool complete = false; !complete;) {
    const Seen seen = rig.look();
    for (OperatorId op = 3; op < seen.operators.size(); ++op) {
      const std::string name = std::to_string(op);
      const Texts inputs{name, "int8", "", "0", "0 0 0 -1 "};
      CHECK_EQ(seen.fields(op, "description"), Texts{name, "Add", "cpu"});
      CHECK_EQ(seen.fields(op, "inputs"), seen.column("operator.order")[op] ? inputs : Texts{});
    }
    for (uint64_t op : seen.column("event.operator")) CHECK(op < seen.operators.size());
    complete = seen.latency.count == kCount - 3;
  }
  writer.join();
}

}  // namespace
}  // namespace opscope::test
