// A child is stopped after each instruction, and its file is read as though it had died there.
#include <fcntl.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <filesystem>
#include <numeric>
#include <optional>
#include <set>

#include "fixture.h"

namespace opscope::test {
namespace {

// Otherwise only the first stage and the last are seen. A sanitizer multiplies the instructions,
// and on ARM a lock may never be taken step by step.
#if defined(__x86_64__) && !defined(SANITIZED)
constexpr bool kSteps = true;
#else
constexpr bool kSteps = false;
#endif

// `prepare` runs at full speed, and then `look` sees every stage of `act`. `prepare` must leave the
// folder with one slot.
void at_every_step_in(const Folder& folder, const std::function<void()>& prepare,
                      const std::function<void()>& act,
                      const std::function<void(const File&)>& look) {
  const pid_t child = fork();
  CHECK(child >= 0);
  if (child == 0) {
    prepare();
    CHECK_EQ(ptrace(PTRACE_TRACEME, 0, nullptr, nullptr), 0);
    kill(getpid(), SIGSTOP);
    act();
    kill(getpid(), SIGKILL);
  }
  std::optional<File> file;
  std::string last;
  int status = 0;
  for (uint64_t step = 0; waitpid(child, &status, 0) == child && WIFSTOPPED(status); ++step) {
    CHECK_EQ(WSTOPSIG(status), step ? SIGTRAP : SIGSTOP);
    if (step == 0) CHECK_EQ(ptrace(PTRACE_SETOPTIONS, child, nullptr, PTRACE_O_EXITKILL), 0);
    if (step == 0) file.emplace(folder.only_slot());
    if (std::string bytes = file->bytes(); bytes != last) look(*file), last = std::move(bytes);
    CHECK_EQ(ptrace(kSteps ? PTRACE_SINGLESTEP : PTRACE_CONT, child, nullptr, nullptr), 0);
  }
  CHECK(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
  look(*file);
}

void at_every_step(Rig& rig, const std::function<void()>& prepare, const std::function<void()>& act,
                   const std::function<void(const Seen&)>& look) {
  const Folder folder;
  at_every_step_in(
      folder, [&] { folder.admit(rig), prepare(); }, act,
      [&](const File& file) { look(file.look_after_death()); });
}

// What a reader sees once the next session has taken over a copy of the file.
Seen after_takeover(const File& file) {
  const std::string bytes = file.bytes();
  Pages pages(bytes.size());
  std::memcpy(pages.data(), bytes.data(), bytes.size());
  std::unique_ptr<Block> block = Block::open(std::move(pages));
  CHECK(block != nullptr);
  const Writer next(std::move(block), nullptr, 77, false);
  const Block& taken = next.block();
  const Seen own(take_snapshot(taken.data(), taken.size(), {0, false, {}, &next.baseline()}));
  CHECK_EQ(own.column("totals.count"), Numbers(4));
  CHECK_EQ(own.runs.size() + own.kept.size() + own.latency.buckets.size(), 0);
  return Seen(take_snapshot(taken.data(), taken.size(), {}));
}

int64_t sum_of(const Numbers& numbers) {
  return std::accumulate(numbers.begin(), numbers.end(), int64_t{0});
}

// It wraps the ring, opens a minute, moves the anchor, and is kept twice with a usual run.
TEST(a_run_cut_short_anywhere_counts_whole_or_is_abandoned) {
  Rig rig({4, 3, 1, 3});
  const int64_t started_at = wall_offset_ns + ticks + 40 + kHour;
  const auto prepare = [&] {
    for (int i = 0; i < 4; ++i) {
      Run* const run = rig.start("usual", 1);
      rig.execute(run, {{2, 4}, {0, 6}});
      rig.finish(run);
    }
    ticks += kHour;
  };
  const auto act = [&] {
    Run* const run = rig.start("last", 1);
    run->add(0, ticks, ticks + 20);
    run->add(1, ticks + 20, ticks + 50);
    run->add(0, ticks + 50, ticks + 90);
    run->set_error("bad");
    ticks += 100;
    rig.finish(run);
  };
  std::set<int64_t> abandoned_with;
  bool is_counted = false;
  at_every_step(rig, prepare, act, [&](const Seen& seen) {
    CHECK(seen.latency.count == 5 || !is_counted);
    is_counted = seen.latency.count == 5;
    CHECK_EQ(seen.column("totals.count"), is_counted ? Numbers{5, 6, 1, 4} : Numbers{4, 4, 0, 4});
    const Numbers totals = is_counted ? Numbers{140, 84, 30, 16} : Numbers{40, 24, 0, 16};
    CHECK_EQ(seen.column("totals.total_ns"), totals);
    CHECK_EQ(seen.counter("failed_runs"), is_counted);
    CHECK_EQ(seen.counter("timed_ns"), totals[0]);
    CHECK_EQ(sum_of(seen.column("minute.total_ns")), sum_of(totals));
    CHECK_EQ(seen.counter("overwritten_runs") + seen.runs.size(), seen.latency.count);

    bool is_abandoned = false;
    for (const auto* runs : {&seen.runs, &seen.kept}) {
      for (const SeenRun& run : *runs) {
        const bool is_last = run.id == 5 || run.flags & kAbandoned;
        Numbers operators = is_last ? Numbers{0, 1, 0} : Numbers{2, 0};
        Numbers durations = is_last ? Numbers{20, 30, 40} : Numbers{4, 6};
        if (run.flags & kAbandoned) {
          is_abandoned = true;
          abandoned_with.insert(run.operators.size());
          for (Numbers* all : {&operators, &durations}) all->resize(run.operators.size());
          CHECK_EQ(seen.column("kept.run.started_at_ns").back(), started_at);
        }
        CHECK_EQ(run.tag, is_last ? "last" : "usual");
        CHECK_EQ(run.error, run.id == 5 ? "bad" : "");
        CHECK_EQ(run.shapes, Numbers{0, 1, 1});
        CHECK_EQ(run.operators, operators);
        CHECK_EQ(run.durations_ns, durations);
      }
    }
    CHECK_EQ(is_abandoned, !abandoned_with.empty() && !is_counted);
  });
  CHECK(is_counted);
  CHECK_EQ(abandoned_with.size(), kSteps ? 4 : 0);
}

TEST(a_bucket_cut_short_anywhere_in_a_carry_is_off_by_no_more_than_that_run) {
  for (const int64_t before : {127, 255}) {
    Rig rig({4, 3});
    std::set<int64_t> counts;
    at_every_step(
        rig,
        [&] {
          for (int i = 0; i < before; ++i) rig.record({{0, 3}});
        },
        [&] { rig.record({{0, 3}}); },
        [&](const Seen& seen) { counts.insert(seen.operators[0].in_buckets()); });
    CHECK_EQ(Numbers(counts.begin(), counts.end()), Numbers{before, before + 1});
  }
}

TEST(a_clear_cut_short_anywhere_forgets_all_or_nothing) {
  Rig rig({4, 3, 1, 1});
  const auto prepare = [&] {
    rig.record({{0, 3}});
    rig.clear();
    rig.record({{0, 4}, {1, 6}}, "kept");
  };
  std::set<bool> stages;
  at_every_step(
      rig, prepare, [&] { rig.clear(); },
      [&](const Seen& seen) {
        const bool is_cleared = seen.latency.count == 0;
        stages.insert(is_cleared);
        CHECK_EQ(seen.column("lifetime.total_ns"), Numbers{13, 7, 6, 0});
        for (const char* name : {"totals.total_ns", "totals.min_ns", "totals.max_ns"}) {
          CHECK_EQ(seen.column(name), is_cleared ? Numbers(4) : Numbers{10, 4, 6, 0});
        }
        CHECK_EQ(seen.column("histogram.bucket"), is_cleared ? Numbers{} : Numbers{10, 4, 6});
        CHECK_EQ(seen.column("cleared.histogram.bucket"), is_cleared ? Numbers{3, 10} : Numbers{3});
        CHECK_EQ(seen.column("cleared.histogram.count"), Numbers(1 + is_cleared, 1));
        CHECK_EQ(seen.column("minute.total_ns"), is_cleared ? Numbers{} : Numbers{10, 4, 6, 0});
        CHECK_EQ(seen.counter("timed_ns"), seen.latency.total_ns);
        CHECK_EQ(seen.counter("overwritten_runs"), 0);
        CHECK_EQ(seen.runs.size(), !is_cleared);
        CHECK_EQ(seen.kept.size(), !is_cleared);
      });
  CHECK_EQ(stages.size(), 2);
}

TEST(the_next_session_finds_no_sample_of_a_clear_that_was_cut_short) {
  const Folder folder;
  Rig rig({4, 3, 1, 1});
  std::set<int64_t> counts;
  at_every_step_in(
      folder, [&] { folder.admit(rig), rig.record({{0, 4}, {1, 6}}); }, [&] { rig.clear(); },
      [&](const File& file) {
        const Seen seen = after_takeover(file);
        counts.insert(seen.latency.count);
        CHECK_EQ(seen.column("histogram.bucket"),
                 seen.latency.count ? Numbers{10, 4, 6} : Numbers{});
      });
  CHECK_EQ(counts.size(), 2);
}

void check_alike(const Seen& one, const Seen& other) {
  for (const char* name :
       {"totals.count", "totals.total_ns", "lifetime.count", "lifetime.total_ns",
        "counters.failed_runs", "counters.timed_ns", "counters.overwritten_runs", "run.id",
        "run.session", "event.duration_ns", "minute.total_ns", "kept.run.flags", "kept.run.session",
        "kept.run.started_at_ns", "kept.event.duration_ns"}) {
    CHECK_EQ(one.column(name), other.column(name));
  }
}

TEST(the_next_session_finds_what_a_reader_found_wherever_the_last_was_killed) {
  const Folder folder;
  std::optional<Rig> rig;
  const auto prepare = [&] {
    for (const char* tag : {"earlier", "later"}) {
      folder.admit(rig.emplace(Sizes{16, 3, 1, 3}));
      for (int i = 0; i < 4; ++i) rig->record_sized(1, 5, tag);
    }
  };
  const auto act = [&] {
    rig->record_sized(1, 50, "slow", "bad");
    rig->clear();
    ticks += kMinute;
    rig->record_sized(1, 7, "last");
  };
  const FakeClock clock;
  std::set<int64_t> totals;
  at_every_step_in(folder, prepare, act, [&](const File& file) {
    const Seen seen = file.look_after_death();
    totals.insert(seen.latency.total_ns);
    check_alike(after_takeover(file), seen);
  });
  CHECK_EQ(Numbers(totals.begin(), totals.end()),
           kSteps ? Numbers{20, 27, 40, 90} : Numbers{27, 40});
}

TEST(a_takeover_cut_short_anywhere_changes_nothing_that_readers_see) {
  const Folder folder;
  std::unique_ptr<Block> block;
  const auto prepare = [&] {
    in_child([&] {
      Rig rig({16, 3, 1, 3});
      folder.admit(rig);
      for (int i = 0; i < 4; ++i) rig.record_sized(1, 5 + i, "done");
      rig.execute(rig.start("abandoned", 1), {{1, 9}});
      rig.record_sized(1, 8, "torn");
      // As if the process had died just before the end of that commit.
      rig.block().counters[0].sequence.add(-1);
      _exit(0);
    });
    const std::string path = folder.only_slot();
    block = Block::open(Pages(open(path.c_str(), O_RDWR), std::filesystem::file_size(path)));
  };
  const FakeClock clock;
  std::optional<Seen> first;
  uint64_t stages = 0;
  at_every_step_in(
      folder, prepare, [&] { Writer(std::move(block), nullptr, 5, false); },
      [&](const File& file) {
        const Seen seen = file.look_after_death();
        if (!first) first = seen;
        CHECK_EQ(seen.latency.totals(), Numbers{4, 26, 5, 8});
        CHECK_EQ(seen.kept_as("abandoned").at(0).durations_ns, Numbers{9});
        check_alike(seen, *first);
        check_alike(after_takeover(file), *first);
        ++stages;
      });
  CHECK(stages > (kSteps ? 20 : 1));
}

}  // namespace
}  // namespace opscope::test
