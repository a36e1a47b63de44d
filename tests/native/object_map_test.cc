#include "embedded/object_map.h"

#include <thread>

#include "harness.h"

namespace opscope::test {
namespace {

TEST(an_object_map_replaces_and_forgets) {
  static embedded::ObjectMap<int> map;
  const char object = 0;
  map.put(&object, std::make_unique<int>(1));
  map.put(&object, std::make_unique<int>(2));
  CHECK_EQ(*map.take(&object), 2);
  CHECK(!map.find(&object) && !map.take(&object));
  CHECK(!map.find(nullptr));  // Null is also what a free node holds.
}

TEST(threads_share_the_lists_of_an_object_map) {
  constexpr int kThreads = 4, kObjects = 600;
  static embedded::ObjectMap<int> map;
  static char objects[kThreads][kObjects];
  std::vector<std::thread> threads;
  for (int thread = 0; thread < kThreads; ++thread) {
    threads.emplace_back([thread, own = objects[thread]] {
      for (int round = 0; round < 20; ++round) {
        for (int at = 0; at < kObjects; ++at) map.put(own + at, std::make_unique<int>(thread + at));
        for (int at = 0; at < kObjects; ++at) CHECK_EQ(*map.find(own + at), thread + at);
        for (int at = 0; at < kObjects; ++at) CHECK(map.take(own + at) && !map.find(own + at));
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
}

}  // namespace
}  // namespace opscope::test
