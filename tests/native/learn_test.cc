// Learns ONNX Runtime's layout from imitations of the canaries.
#include <memory>
#include <string>

#include "harness.h"
#include "imitated_canary.h"
#include "onnxruntime/layout.h"

namespace opscope::test {
namespace {

std::unique_ptr<ImitatedCanary> canary_of(void (*imitate)(ImitatedCanary&)) {
  auto canary = std::make_unique<ImitatedCanary>();
  imitate(*canary);
  return canary;
}

template <class Change>
onnxruntime::Layout learnt_after(Change change) {
  const auto first = canary_of(imitate_usual);
  const auto second = canary_of(imitate_usual);
  change(*first);
  change(*second);
  return onnxruntime::learn_layout(address_of(first->session), address_of(second->session));
}

TEST(learning_takes_the_shortest_of_several_routes_to_one_vector) {
  const onnxruntime::Layout layout = learnt_after([](ImitatedCanary& canary) {
    // Small allocations just before the state, to which earlier and later members point.
    canary.session[10] = address_of(&canary.heap[ImitatedCanary::kStateInHeap - 4]);
    canary.session[60] = address_of(&canary.heap[ImitatedCanary::kStateInHeap - 8]);
  });
  CHECK_EQ(layout.state, ImitatedCanary::kState * kWord);
  CHECK_EQ(layout.kernels, ImitatedCanary::kKernels * kWord);
  CHECK_EQ(layout.back_pointer, ImitatedCanary::kBackPointer * kWord);
}

TEST(learning_refuses_two_different_vectors) {
  std::string message;
  try {
    learnt_after([](ImitatedCanary& canary) { canary.place_state(60, 1024); });
  } catch (const std::runtime_error& error) {
    message = error.what();
  }
  CHECK_EQ(message, "found 2 candidates for the session's state");
}

const struct {
  void (*imitate)(ImitatedCanary&);
  Abi abi;
} kBuilds[] = {{imitate_usual, {false, false}},
               {imitate_old_strings, {true, false}},
               {imitate_without_rtti, {false, true}},
               {imitate_old_strings_without_rtti, {true, true}}};

onnxruntime::Layout learnt_from(void (*imitate)(ImitatedCanary&)) {
  return onnxruntime::learn_layout(address_of(canary_of(imitate)->session),
                                   address_of(canary_of(imitate)->session));
}

TEST(builds_with_old_strings_or_without_rtti_are_learnt_and_walked_in_one_process) {
  std::vector<onnxruntime::Layout> layouts;
  for (const auto& build : kBuilds) layouts.push_back(learnt_from(build.imitate));
  for (size_t i = 0; i < layouts.size(); ++i) {
    CHECK_EQ(layouts[i].abi.old_strings, kBuilds[i].abi.old_strings);
    CHECK_EQ(layouts[i].abi.without_rtti, kBuilds[i].abi.without_rtti);
    const auto canary = canary_of(kBuilds[i].imitate);
    std::string found;
    for (const auto& kernel : onnxruntime::find_kernels(layouts[i], address_of(canary->session))) {
      found += kernel.description.name + ":" + kernel.description.op_type + " ";
    }
    CHECK_EQ(found, "choice:If first:Neg second:Abs Exp_0:Exp ");
  }
}

TEST(a_session_is_refused_with_the_layout_of_another_kind_of_build) {
  const auto is_refused = [](auto learnt, auto walked) {
    return throws<std::runtime_error>([&] {
      onnxruntime::find_kernels(learnt_from(learnt), address_of(canary_of(walked)->session));
    });
  };
  CHECK(!is_refused(imitate_usual, imitate_usual));
  CHECK(is_refused(imitate_usual, imitate_old_strings));
  CHECK(is_refused(imitate_old_strings, imitate_usual));
  CHECK(is_refused(imitate_usual, imitate_without_rtti));
}

TEST(without_rtti_only_a_librarys_own_vtable_passes_for_an_object) {
  const Peek peek({false, true});
  const auto canary = canary_of(imitate_without_rtti);
  CHECK(peek.is_a(canary->list[0], onnxruntime::kKernelType));
  const auto with_rtti = canary_of(imitate_usual);
  CHECK(!peek.is_a(with_rtti->list[0], onnxruntime::kSessionType));

  const Address slot = peek.word(peek.word(canary->list[0]) + kWord);
  const auto passes = [&](const Address* vtable) {
    const Address object = address_of(vtable + 2);
    return peek.is_a(address_of(&object), onnxruntime::kKernelType);
  };
  const Address on_the_stack[] = {0, 0, slot, slot};
  static const Address in_another_library[] = {0, 0, slot, slot};
  static const Address without_code[] = {0, 0, 0, address_of(in_another_library)};
  CHECK(!passes(on_the_stack));
  CHECK(!passes(in_another_library));
  CHECK(!passes(without_code));
}

}  // namespace
}  // namespace opscope::test
