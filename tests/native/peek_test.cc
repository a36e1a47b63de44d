#include "memory/peek.h"

#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cstring>
#include <system_error>
#include <typeinfo>

#include "harness.h"
#include "memory/search.h"

namespace opscope::test {

// Outside the unnamed namespace, whose types GCC names in another way.
struct Base {
  virtual ~Base() = default;
};
struct Other {
  virtual ~Other() = default;
  int field = 0;
};
struct Child : Base {};
struct Grandchild : Child {};
struct Both : Other, virtual Child {};
struct BelowBoth : Both {};

namespace {

template <class Type>
bool is_a(const Peek& peek, const void* object) {
  return peek.is_a(address_of(object), typeid(Type).name());
}

// Two readable pages of 'x', then one that may not be read, then one that is not mapped.
struct Cliff {
  Cliff() {
    void* pages = mmap(nullptr, 4 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(pages != MAP_FAILED);
    start = static_cast<char*>(pages);
    CHECK_EQ(mprotect(start, 2 * page, PROT_READ | PROT_WRITE), 0);
    CHECK_EQ(munmap(start + 3 * page, page), 0);
    std::memset(start, 'x', 2 * page);
    end = start + 2 * page;
    edge = address_of(end);
  }

  const size_t page = sysconf(_SC_PAGESIZE);
  char *start, *end;
  Address edge;
};

TEST(peek_gives_nothing_for_what_is_unreadable) {
  const Peek peek;
  const Cliff cliff;
  for (const Address at : {cliff.edge + cliff.page, cliff.edge, Address{0}, Address{8},
                           Address{1} << 47, Address{1} << 63, ~Address{0} - 3}) {
    CHECK(!peek.value<char>(at));
    CHECK_EQ(peek.word(at), 0);
    CHECK(!peek.c_string(at));
    CHECK(!peek.std_string(at));
    CHECK(!peek.is_a(at, "i"));
  }
}

TEST(peek_reads_across_pages_up_to_the_first_unreadable) {
  const Peek peek;
  const Cliff cliff;
  std::string copy(3 * cliff.page, '-');
  CHECK_EQ(peek.bytes(address_of(cliff.start + 5), copy.data(), copy.size()), 2 * cliff.page - 5);
  CHECK_EQ(copy, std::string(2 * cliff.page - 5, 'x') + std::string(cliff.page + 5, '-'));

  constexpr Address kWordOfX = 0x7878787878787878;
  CHECK_EQ(peek.word(cliff.edge - cliff.page - 3), kWordOfX);
  CHECK(!peek.value<Address>(cliff.edge - 7));
  CHECK_EQ(peek.words(cliff.edge - 16, 32), std::vector<Address>{kWordOfX, kWordOfX, 0, 0});
  CHECK_EQ(peek.words(cliff.edge - 17, 8), std::vector<Address>{0});
}

TEST(peek_still_works_after_many_failures) {
  const Peek peek;
  const Cliff cliff;
  std::string copy(cliff.page, '-');
  for (int i = 0; i < 100; ++i) CHECK_EQ(peek.bytes(cliff.edge, copy.data(), copy.size()), 0);
  CHECK_EQ(peek.bytes(address_of(cliff.start), copy.data(), copy.size()), copy.size());
}

TEST(peek_reads_only_c_strings_that_end) {
  const Peek peek;
  const Cliff cliff;
  CHECK(!peek.c_string(cliff.edge - 4));
  cliff.end[-1] = '\0';
  CHECK(peek.c_string(cliff.edge - 4) == "xxx");
  CHECK(peek.c_string(cliff.edge - 256) == std::string(255, 'x'));
  CHECK(!peek.c_string(cliff.edge - 257));
}

TEST(peek_reads_std_strings_of_any_length) {
  const Peek peek;
  for (const size_t size : {0, 1, 15, 16, 200'000}) {
    std::string text(size, 's');
    if (size > 1) text[1] = '\0';
    CHECK(peek.std_string(address_of(&text)) == text);
  }
}

TEST(peek_refuses_what_only_resembles_a_std_string) {
  const Peek peek;
  const Cliff cliff;
  cliff.end[-1] = '\0';
  const auto read = [&](Address data, size_t size, size_t capacity) {
    const Address words[] = {data, size, capacity, 0};
    return peek.std_string(address_of(words));
  };
  CHECK(read(cliff.edge - 21, 20, 20) == std::string(20, 'x'));
  CHECK(!read(cliff.edge - 21, 20, 19));
  CHECK(!read(cliff.edge - 21, 19, 20));
  CHECK(!read(cliff.edge, 20, 20));
  CHECK(!read(0, 0, 0));
  CHECK(!read(1, cliff.edge - 2, cliff.edge));

  Address too_long_inline[] = {0, 16, ~Address{0}, ~Address{0}, 0};
  too_long_inline[0] = address_of(&too_long_inline[2]);
  CHECK(!peek.std_string(address_of(too_long_inline)));
}

TEST(peek_refuses_what_only_resembles_an_old_std_string) {
  const Peek peek({true, false});
  const Cliff cliff;
  const auto read = [&](size_t size, size_t capacity) {
    const size_t header[] = {size, capacity, 0};
    std::memcpy(cliff.end - 8 - sizeof header, header, sizeof header);
    const Address text = cliff.edge - 8;
    return peek.std_string(address_of(&text));
  };
  CHECK(!read(7, 7));
  cliff.end[-1] = '\0';
  CHECK(read(7, 7) == "xxxxxxx");
  CHECK(!read(7, 6));
  CHECK(!read(6, 7));
  CHECK(!read(8, 8));
  CHECK(!read(~size_t{0}, ~size_t{0}));
  CHECK(!peek.std_string(cliff.edge));
}

TEST(peek_gives_its_file_descriptors_back) {
  const rlimit few{64, 64};
  CHECK_EQ(setrlimit(RLIMIT_NOFILE, &few), 0);
  for (int i = 0; i < 100; ++i) CHECK(!throws<std::system_error>([] { Peek(); }));
}

TEST(is_a_follows_single_inheritance) {
  const Peek peek;
  const Grandchild object;
  CHECK(is_a<Grandchild>(peek, &object));
  CHECK(is_a<Child>(peek, &object));
  CHECK(is_a<Base>(peek, &object));
  CHECK(!is_a<Other>(peek, &object));
  const Base base;
  CHECK(!is_a<Child>(peek, &base));
}

TEST(is_a_follows_multiple_and_virtual_inheritance) {
  const Peek peek;
  const BelowBoth object;
  const void* const views[] = {&object, static_cast<const Base*>(&object)};
  for (const void* view : views) {
    CHECK(is_a<BelowBoth>(peek, view));
    CHECK(is_a<Other>(peek, view));
    CHECK(is_a<Base>(peek, view));
    CHECK(!is_a<Grandchild>(peek, view));
  }
}

TEST(is_a_is_false_of_what_has_no_type) {
  const Peek peek;
  Address loop[4];
  for (Address& word : loop) word = address_of(&loop[1]);
  CHECK(!is_a<Base>(peek, loop));
  const std::string text = "no object";
  CHECK(!is_a<Base>(peek, &text));
}

TEST(an_offset_is_believed_only_if_it_stands_alone) {
  const auto offsets = offsets_where(32, 8, [](size_t offset) { return offset >= 16; });
  CHECK_EQ(offsets, std::vector<size_t>{16, 24});
  CHECK(throws<std::runtime_error>([&] { the_only(offsets, "x"); }));
  CHECK(throws<std::runtime_error>([] { the_only(std::vector<size_t>{}, "x"); }));
  CHECK_EQ(the_only(std::vector<size_t>{8}, "x"), 8);
}

}  // namespace
}  // namespace opscope::test
