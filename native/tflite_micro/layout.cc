#include "tflite_micro/layout.h"

#include <algorithm>
#include <array>
#include <stdexcept>

#include "memory/search.h"

namespace opscope::tflite_micro {
namespace {

// How many bytes of each object to search. The wrapper is large, because it holds a table of 200
// operators.
constexpr size_t kObjectBytes = 64, kWrapperBytes = 64 << 10, kInterpreterBytes = 1024;
constexpr size_t kGraphBytes = 128, kResolverWithinBytes = 64, kTensorBytes = 64;
constexpr const char* kResolverType = "N6tflite17PythonOpsResolverE";

// Constructs a graph without a model, passing a marker as the profiler, and then searches the graph
// for that marker. Such a graph owns nothing, so its destructor need not be called.
void learn_graph(Address constructor, Layout& layout) {
  using Construct = void (*)(void* graph, void* context, void* model, void* allocator,
                             void* variables, const void* profiler);
  static const char marker = 0;
  alignas(std::max_align_t) std::array<Address, 512> graph{};
  reinterpret_cast<Construct>(constructor)(graph.data(), nullptr, nullptr, nullptr, nullptr,
                                           &marker);
  const auto is_marker = [&](size_t at) { return graph[at / kWord] == address_of(&marker); };
  layout.profiler = the_only(offsets_where(sizeof graph, kWord, is_marker), "the profiler");
  layout.graph_vtable = graph[0];
}

// Whether `wrapper` owns `interpreter`. Near its start, an interpreter has a reference to its
// operator resolver. That resolver lies inside the wrapper that owns the interpreter.
bool is_owned_by(const Peek& peek, Address interpreter, Address wrapper, size_t member) {
  const std::vector<Address> head = peek.words(interpreter, kResolverWithinBytes);
  return std::any_of(head.begin(), head.end(), [&](Address word) {
    return word >= wrapper && word < wrapper + member && peek.is_a(word, kResolverType);
  });
}

bool leads_to_graph(const Peek& peek, const Layout& layout, Address object) {
  const Address wrapper = peek.word(object + layout.wrapper);
  const Address interpreter = peek.word(wrapper + layout.interpreter);
  return peek.word(interpreter + layout.graph) == layout.graph_vtable &&
         is_owned_by(peek, interpreter, wrapper, layout.interpreter);
}

bool holds_resolver(const Peek& peek, Address wrapper) {
  const auto is_resolver = [&](size_t at) { return peek.is_a(wrapper + at, kResolverType); };
  return !offsets_where(kInterpreterBytes, kWord, is_resolver).empty();
}

}  // namespace

Layout learn_objects(Address graph_constructor, Address first_canary, Address second_canary) {
  Layout layout{};
  learn_graph(graph_constructor, layout);

  const Peek peek;
  std::vector<Layout> candidates;
  for (layout.wrapper = 0; layout.wrapper < kObjectBytes; layout.wrapper += kWord) {
    const Address wrapper = peek.word(first_canary + layout.wrapper);
    // pybind11 stores the pointer and then its holder, which is the same pointer again. Skip the
    // holder.
    const bool is_holder = wrapper == peek.word(first_canary + layout.wrapper - kWord);
    if (is_holder || !holds_resolver(peek, wrapper)) continue;
    const std::vector<Address> members = peek.words(wrapper, kWrapperBytes);
    for (size_t member = 0; member < members.size(); ++member) {
      // The search goes past the wrapper's end, where the heap may have the same pointer again.
      const auto is_found = [&](const Layout& found) {
        return found.wrapper == layout.wrapper &&
               members[found.interpreter / kWord] == members[member];
      };
      if (!members[member] || std::any_of(candidates.begin(), candidates.end(), is_found)) continue;
      const std::vector<Address> words = peek.words(members[member], kInterpreterBytes);
      for (size_t word = 0; word < words.size(); ++word) {
        if (words[word] != layout.graph_vtable) continue;
        layout.interpreter = member * kWord;
        layout.graph = word * kWord;
        if (leads_to_graph(peek, layout, first_canary) &&
            leads_to_graph(peek, layout, second_canary)) {
          candidates.push_back(layout);
        }
      }
    }
  }
  return the_only(candidates, "the interpreter's graph");
}

Address unhooked_interpreter_of(const Layout& layout, Address object) {
  const Peek peek;
  if (!leads_to_graph(peek, layout, object)) {
    throw std::runtime_error("the interpreter is not laid out as the canary's was");
  }
  const Address interpreter = peek.word(peek.word(object + layout.wrapper) + layout.interpreter);
  if (profiler_of(layout, interpreter + layout.graph)) {
    throw std::runtime_error("the interpreter already has a profiler");
  }
  return interpreter;
}

Layout learn_tensor(Layout layout, Address canary, Address input_function,
                    const std::string& content) {
  const Address interpreter = unhooked_interpreter_of(layout, canary);
  const Address first = tensor_of(interpreter, input_function, 0);
  const Address second = tensor_of(interpreter, input_function, 1);
  const Peek peek;
  const auto is_data = [&](size_t at) {
    std::string found(content.size(), '\0');
    peek.bytes(peek.word(second + at), found.data(), found.size());
    return found == content;
  };
  const auto is_size = [&](size_t at) {
    return peek.word(first + at) == 1 && peek.word(second + at) == content.size();
  };
  layout.tensor_data = the_only(offsets_where(kTensorBytes, kWord, is_data), "a tensor's data");
  layout.tensor_bytes = the_only(offsets_where(kTensorBytes, kWord, is_size), "a tensor's size");
  return layout;
}

PositionProbe::PositionProbe(const Layout& layout, Address canary)
    : layout_(layout), graph_(unhooked_interpreter_of(layout, canary) + layout.graph) {
  profiler_of(layout_, graph_) = this;
}

PositionProbe::~PositionProbe() { profiler_of(layout_, graph_) = nullptr; }

uint32_t PositionProbe::begin_event(const char*) try {
  peek_.bytes(graph_, seen_.emplace_back(kGraphBytes / sizeof(uint32_t)).data(), kGraphBytes);
  return 0;
} catch (const std::bad_alloc&) {
  return 0;  // The event is lost, so `learnt` will find no match and throw.
}

Layout PositionProbe::learnt(const std::vector<Position>& expected) const {
  const auto offset_of = [&](uint32_t Position::* part, const char* what) {
    const auto follows = [&](size_t at) {
      return std::equal(seen_.begin(), seen_.end(), expected.begin(), expected.end(),
                        [&](const auto& graph, const Position& position) {
                          return graph[at / sizeof(uint32_t)] == position.*part;
                        });
    };
    return the_only(offsets_where(kGraphBytes, sizeof(uint32_t), follows), what);
  };
  Layout layout = layout_;
  layout.subgraph = offset_of(&Position::first, "the running subgraph");
  layout.node = offset_of(&Position::second, "the running node");
  return layout;
}

}  // namespace opscope::tflite_micro
