#include "fixture.h"

namespace opscope::test {
namespace {

constexpr int64_t kMillisecond = 1'000'000;

ThreadCounters kernels_counts{0, 0, 0};
int cpu_readings = 0, counter_readings = 0;

struct WatchedRig : Rig {
  WatchedRig() {
    Clock clock = process_clock();
    clock.cpu_ns = [] { return ++cpu_readings, cpu_ns; };
    clock.thread_counters = [] { return ++counter_readings, kernels_counts; };
    use_clock(clock);
  }

  // Returns the run's CPU time, the two shares and its page faults, as they are stored.
  Numbers pass(int64_t takes, int64_t on_cpu, ThreadCounters more = {0, 0, 0}) {
    Run* const run = start("", 1);
    ticks += takes;
    cpu_ns += on_cpu;
    kernels_counts.waiting_ns += more.waiting_ns;
    kernels_counts.throttled_ns += more.throttled_ns;
    kernels_counts.faults += more.faults;
    finish(run);
    const RunRecord& record = block().ring.runs.wrapped(block().runs_written() - 1);
    return {int64_t(record.cpu_ns.get()), record.waiting_share.get() - 1,
            record.throttled_share.get() - 1, record.page_faults.get() - 1};
  }
};

TEST(short_runs_take_a_reading_only_every_few_milliseconds) {
  WatchedRig rig;
  for (int i = 0; i < 3; ++i) rig.pass(160'000, 160'000);
  cpu_readings = counter_readings = 0;
  for (int i = 0; i < 6250; ++i) CHECK_EQ(rig.pass(160'000, 160'000)[0], -1);  // One second.
  CHECK_EQ(cpu_readings, 125);
  CHECK_EQ(counter_readings, 3);
}

TEST(the_first_stall_of_a_short_run_has_its_cpu_time_to_within_the_age_of_a_reading) {
  WatchedRig rig;
  for (int i = 0; i < 12; ++i) rig.pass(160'000, 160'000);
  // The latest reading was at the start of the third run. The thread was stopped, and did not wait.
  CHECK_EQ(rig.pass(200 * kMillisecond, 160'000), Numbers{11 * 160'000, 0, 0, -1});
}

TEST(a_wait_counts_only_as_far_as_it_must_have_been_inside_the_run) {
  WatchedRig rig;
  for (int i = 0; i < 3; ++i) rig.pass(4 * kMillisecond, 4 * kMillisecond);
  ticks += 20 * kMillisecond;  // The thread waits between two runs.
  kernels_counts.waiting_ns += 20 * kMillisecond;
  const Numbers stopped = rig.pass(100 * kMillisecond, 4 * kMillisecond);
  CHECK_EQ(Numbers(stopped.begin(), stopped.begin() + 3), Numbers{4 * kMillisecond, 0, 0});
  // After trouble, the next run starts with a fresh reading.
  CHECK_EQ(
      rig.pass(100 * kMillisecond, 20 * kMillisecond, {80 * kMillisecond, 40 * kMillisecond, 9}),
      Numbers{20 * kMillisecond, 200, 100, 9});
}

}  // namespace
}  // namespace opscope::test
