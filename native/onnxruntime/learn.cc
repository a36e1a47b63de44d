// Finds the offsets of layout.h in two canary sessions.
#include <algorithm>
#include <array>
#include <iterator>
#include <map>
#include <string>

#include "memory/search.h"
#include "onnxruntime/layout.h"

namespace opscope::onnxruntime {
namespace {

// How many bytes of each object to search: about twice as many as any known build needs.
constexpr size_t kSmallSpan = 32, kNodeSpan = 768, kLargeSpan = 4096;

struct CanaryNode {
  const char *name, *type;
};
constexpr CanaryNode kCanaryNodes[] = {{"first", "Neg"}, {"second", "Abs"}, {"choice", "If"}};
constexpr size_t kCanaryKernels = std::size(kCanaryNodes), kCanaryIf = 2;

using Pair = std::array<Address, 2>;  // The addresses of the same object in the two canaries.

class Learner {
 public:
  Layout learn(Pair sessions) {
    peek_.abi.without_rtti = peek_.has_vtable_without_type(sessions[0]);
    learn_state(sessions);
    const Pair states = follow(sessions, layout_.state);
    learn_node(follow(states, layout_.kernels));
    const auto state = peek_.words(states[0], kLargeSpan + kWord);
    const auto holds_map = [&](size_t at) {
      return state[at / kWord + 1] == 1 && is_canary_map(states[0] + at) &&
             is_canary_map(states[1] + at);
    };
    layout_.subgraphs =
        the_only(offsets_where(kLargeSpan, kWord, holds_map), "the map of subgraphs");
    layout_.abi = peek_.abi;
    return layout_;
  }

 private:
  Pair follow(Pair objects, size_t offset) const {
    return {peek_.word(objects[0] + offset), peek_.word(objects[1] + offset)};
  }

  bool holds_canary_kernels(const std::vector<Address>& state, size_t offset) const {
    const Address begin = state[offset / kWord], end = state[offset / kWord + 1];
    if (end - begin != kCanaryKernels * kWord) return false;
    const auto kernels = peek_.words(begin, end - begin);
    return std::all_of(kernels.begin(), kernels.end(),
                       [&](Address kernel) { return peek_.is_a(kernel, kKernelType); });
  }

  // SessionState has no run-time type information, so it is recognised by its content: a pointer
  // back into the session, and the vector of the canary's kernels.
  void learn_state(Pair sessions) {
    std::map<Address, Layout> routes;  // The shortest route to each vector.
    // Each read is two system calls, and every process that records waits for this search.
    const auto first_members = peek_.words(sessions[0], kLargeSpan);
    const auto second_members = peek_.words(sessions[1], kLargeSpan);
    for (size_t state = 0; state < kLargeSpan; state += kWord) {
      const Pair states{first_members[state / kWord], second_members[state / kWord]};
      if (states[0] == states[1]) continue;
      const auto first = peek_.words(states[0], kLargeSpan / 2);
      const auto second = peek_.words(states[1], kLargeSpan / 2);
      const auto back_pointers = offsets_where(kLargeSpan / 2, kWord, [&](size_t at) {
        const Address target = first[at / kWord] - sessions[0];
        return target < state && second[at / kWord] - sessions[1] == target;
      });
      if (back_pointers.empty()) continue;
      for (const size_t kernels : offsets_where(kLargeSpan / 4, kWord, [&](size_t at) {
             return holds_canary_kernels(first, at) && holds_canary_kernels(second, at);
           })) {
        // A small allocation that lies just before the state leads to the same vector, at a larger
        // offset. Other sessions have no such neighbour, so only the smallest offset is right.
        const auto [route, is_new] = routes.emplace(states[0] + kernels, layout_);
        Layout& candidate = route->second;
        if (!is_new && candidate.kernels <= kernels) continue;
        candidate.state = state;
        candidate.kernels = kernels;
        candidate.back_pointer = back_pointers.front();
        candidate.back_target = first[candidate.back_pointer / kWord] - sessions[0];
      }
    }
    std::vector<Layout> candidates;
    for (const auto& route : routes) candidates.push_back(route.second);
    layout_ = the_only(candidates, "the session's state");
  }

  std::array<Pair, kCanaryKernels> nodes_of(Pair kernel_arrays, const Layout& layout) const {
    std::array<Pair, kCanaryKernels> nodes;
    for (size_t i = 0; i < kCanaryKernels; ++i) {
      nodes[i] = follow(follow(follow(kernel_arrays, i * kWord), layout.kernel_info), layout.node);
    }
    return nodes;
  }

  // The offsets at which every canary node holds the text that `expected` gives for it.
  template <class Expected>
  std::vector<size_t> find_text(Pair kernel_arrays, const Layout& layout, Expected expected) const {
    const auto nodes = nodes_of(kernel_arrays, layout);
    const auto first_node = peek_.words(nodes[0][0], kNodeSpan + kWord);
    const size_t first_size = std::string(expected(kCanaryNodes[0])).size();
    return offsets_where(kNodeSpan, kWord, [&](size_t at) {
      // The sizes are compared first, so that no long text is copied by chance.
      if (!peek_.abi.old_strings && first_node[at / kWord + 1] != first_size) return false;
      for (size_t i = 0; i < kCanaryKernels; ++i) {
        const std::string text = expected(kCanaryNodes[i]);
        for (const Address node : nodes[i]) {
          if (peek_.std_string_size(node + at) != text.size()) return false;
          if (peek_.std_string(node + at) != text) return false;
        }
      }
      return true;
    });
  }

  std::vector<Layout> routes_to_names(Pair kernel_arrays) const {
    std::vector<Layout> candidates;
    Layout trial = layout_;
    for (trial.kernel_info = kWord; trial.kernel_info < kSmallSpan; trial.kernel_info += kWord) {
      for (trial.node = 0; trial.node < kSmallSpan; trial.node += kWord) {
        for (const size_t name :
             find_text(kernel_arrays, trial, [](auto node) { return node.name; })) {
          candidates.emplace_back(trial).node_name = name;
        }
      }
    }
    return candidates;
  }

  void learn_node(Pair kernel_arrays) {
    std::vector<Layout> candidates = routes_to_names(kernel_arrays);
    if (candidates.empty()) {
      peek_.abi.old_strings = true;
      candidates = routes_to_names(kernel_arrays);
    }
    layout_ = the_only(candidates, "a node's name");
    layout_.node_type = the_only(
        find_text(kernel_arrays, layout_, [](auto node) { return node.type; }), "a node's type");
    layout_.node_provider =
        the_only(find_text(kernel_arrays, layout_, [](auto) { return "CPUExecutionProvider"; }),
                 "a node's provider");
    const auto nodes = nodes_of(kernel_arrays, layout_);
    const auto holds_index = [&](size_t at) {
      for (size_t i = 0; i < kCanaryKernels; ++i) {
        if (follow(nodes[i], at) != Pair{i, i}) return false;
      }
      return true;
    };
    layout_.node_index =
        the_only(offsets_where(layout_.node_provider, kWord, holds_index), "a node's index");
  }

  bool is_canary_map(Address first_entry) const {
    const Address outer = peek_.word(first_entry);
    if (peek_.word(outer + kEntryKey) != kCanaryIf || peek_.word(first_entry + kWord) != 1)
      return false;
    const auto attribute = peek_.std_string(peek_.word(outer + kFirstInnerEntry) + kEntryKey);
    return attribute == "then_branch" || attribute == "else_branch";
  }

  Peek peek_;
  Layout layout_{};
};

}  // namespace

Layout learn_layout(Address first_canary, Address second_canary) {
  return Learner().learn({first_canary, second_canary});
}

}  // namespace opscope::onnxruntime
