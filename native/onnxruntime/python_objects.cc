#include "onnxruntime/python_objects.h"

#include <algorithm>
#include <array>
#include <stdexcept>

#include "memory/search.h"
#include "onnxruntime/c_api.h"

namespace opscope::onnxruntime::python {
namespace {

constexpr const char* kWrapperType = "N11onnxruntime6python18PyInferenceSessionE";
// How many bytes of each object to search: about twice as many as any known build needs.
constexpr size_t kObjectSpan = 32, kWrapperSpan = 2048;

using Pair = std::array<Address, 2>;  // The addresses of the same object in the two canaries.

// Returns the offset of the member of this type, and replaces `owners` with those members.
size_t follow_member(const Peek& peek, Pair& owners, size_t span, const char* type) {
  std::vector<Pair> members;
  const auto is_new_member = [&](size_t at) {
    const Pair member{peek.word(owners[0] + at), peek.word(owners[1] + at)};
    // Skip a member that is the same object for both canaries. It belongs to one canary, and was
    // found by reading past the end of the other canary's object. Also skip a member that was
    // already found, because an owner may hold two pointers to it, as pybind11 does.
    if (member[0] == member[1] || std::count(members.begin(), members.end(), member) ||
        !peek.is_a(member[0], type) || !peek.is_a(member[1], type)) {
      return false;
    }
    members.push_back(member);
    return true;
  };
  const size_t offset = the_only(offsets_where(span, kWord, is_new_member), type);
  owners = members.front();
  return offset;
}

}  // namespace

Layout learn_from_canaries(Address first_canary, Address second_canary) {
  const Peek peek;
  Pair objects{first_canary, second_canary};
  const size_t wrapped = follow_member(peek, objects, kObjectSpan, kWrapperType);
  const size_t session = follow_member(peek, objects, kWrapperSpan, kSessionType);
  Layout layout = learn_layout(objects[0], objects[1]);
  layout.wrapped = wrapped;
  layout.session = session;
  layout.c_api = latest_c_api();
  return layout;
}

Address session_in(const Layout& layout, Address session_object) {
  const Peek peek;
  const Address wrapper = peek.word(session_object + layout.wrapped);
  if (!peek.is_a(wrapper, kWrapperType)) {
    throw std::runtime_error("the session's wrapper is not where it was expected");
  }
  return peek.word(wrapper + layout.session);
}

}  // namespace opscope::onnxruntime::python
