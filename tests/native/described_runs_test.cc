#include <thread>

#include "fixture.h"

namespace opscope::test {
namespace {

TensorDescription output_of(int64_t elements, uintptr_t address) {
  TensorDescription tensor;
  tensor.role = TensorDescription::kOutput;
  tensor.shape = {elements};
  tensor.bytes = elements;
  tensor.address = address;
  return tensor;
}

// Does what a hook would, and returns what the run asked for.
Describing record_described(Rig& rig, intptr_t elements, uint64_t arena_bytes = 50) {
  Run* const run = rig.start("", elements);
  const bool wants_call = run->wants_call(0), wants_arena = run->wants_arena();
  rig.execute(run, {{0, 10}});
  if (wants_call) run->add_call(0, {output_of(elements, 0x1000)});
  if (wants_arena) run->note_arena(arena_bytes);
  rig.finish(run);
  if (wants_call) return Describing::kCalls;
  return wants_arena ? Describing::kArena : Describing::kNothing;
}

TEST(a_class_is_described_once_and_its_arena_is_read_twice) {
  Rig rig;
  CHECK(record_described(rig, 3) == Describing::kCalls);
  CHECK(record_described(rig, 4) == Describing::kNothing);
  CHECK(record_described(rig, 3, 80) == Describing::kArena);
  CHECK(record_described(rig, 3, 99) == Describing::kNothing);
  const Seen seen = rig.look();
  CHECK_EQ(seen.column("described.arena_bytes"), Numbers{80});
  // Three words of shapes. Then operator 0 with one tensor: written, of size 3, in the first
  // buffer.
  CHECK_EQ(seen.raw.texts.at("described.text"), std::string("\3\0\1\3\0\1\1\1\4\4\1", 11));
}

TEST(no_more_runs_are_described_than_there_are_classes) {
  Rig rig;
  uint64_t described = 0;
  for (int bits = 0; bits < 100; ++bits) {
    described += record_described(rig, intptr_t{1} << bits % 50) == Describing::kCalls;
  }
  CHECK_EQ(described, kMaxClasses - 1);
}

TEST(a_description_that_does_not_fit_is_not_tried_again) {
  Rig rig;
  Run* const run = rig.start("", 1);
  run->add_call(0, std::vector(10'000, output_of(1, 0)));
  rig.finish(run);
  CHECK(record_described(rig, 1) == Describing::kNothing);
  CHECK(record_described(rig, 2) == Describing::kCalls);
  CHECK_EQ(rig.look().column("described.bytes"), Numbers{11});
}

TEST(a_forked_child_writes_its_parents_descriptions_to_its_own_slot) {
  const Folder folder;
  Rig rig;
  folder.admit(rig);
  record_described(rig, 3);
  in_child([&] { CHECK(record_described(rig, 4) == Describing::kNothing); });
  CHECK_EQ(folder.slots().size(), 2);
  for (const std::string& slot : folder.slots()) {
    CHECK_EQ(File(slot).look().column("described.bytes"), Numbers{11});
  }
}

TEST(threads_describe_each_class_once_while_a_reader_looks) {
  const Folder folder;
  Rig rig;
  folder.admit(rig);
  const File file(folder.only_slot());
  std::vector<std::thread> threads;
  for (int i = 0; i < 4; ++i) {
    threads.emplace_back([&] {
      for (int bits = 0; bits < 200; ++bits) record_described(rig, intptr_t{1} << bits % 6);
    });
  }
  for (int i = 0; i < 20; ++i) {
    const Seen seen = file.look();
    CHECK_EQ(seen.raw.texts.at("described.text").size(),
             11 * seen.column("described.bytes").size());
  }
  for (std::thread& thread : threads) thread.join();
  CHECK_EQ(file.look().column("described.bytes").size(), 6);
}

}  // namespace
}  // namespace opscope::test
