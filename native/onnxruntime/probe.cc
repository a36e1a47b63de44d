#include "onnxruntime/probe.h"

#include <algorithm>
#include <cstring>
#include <stdexcept>

#include "memory/search.h"
#include "onnxruntime/hook.h"
#include "onnxruntime/shadow.h"

namespace opscope::onnxruntime {
namespace {

constexpr const char* kContextType = "N11onnxruntime15OpKernelContextE";
constexpr size_t kContextSpan = 192, kOptionsSpan = 128;
constexpr size_t kCanaryCalls = 4;  // Three nodes, and one in a branch.
constexpr size_t kCanaryIfCall = 2;

// For each observed call, the first words of its OpKernelContext. The entry is empty if the
// argument was not an OpKernelContext.
thread_local std::vector<std::vector<Address>> contexts;
thread_local Abi abi_of_canary;

Status watch(void* kernel, void* context) {
  const Peek peek(abi_of_canary);
  const bool is_context = peek.is_a(address_of(context), kContextType);
  contexts.push_back(peek.words(address_of(context), is_context ? kContextSpan : 0));
  return Shadow::of(kernel).compute(kernel, context);
}

// Every canary node has one input. Only the If, which is the third call, has implicit inputs.
bool holds_value_starts(const std::vector<std::vector<Address>>& seen, size_t at) {
  for (size_t call = 0; call < seen.size(); ++call) {
    uint32_t starts[3];
    std::memcpy(starts, reinterpret_cast<const char*>(seen[call].data()) + at, sizeof starts);
    if (starts[1] - starts[0] != 1 || starts[2] - starts[1] != (call == kCanaryIfCall))
      return false;
  }
  return true;
}

}  // namespace

void start_probe(const Layout& layout, const std::vector<Kernel>& canary) {
  contexts.clear();
  abi_of_canary = layout.abi;
  Shadow::install(canary, Shadow::make_all(layout, canary, watch));
}

Layout finish_probe(Layout layout, const std::vector<Kernel>& canary, Address options) {
  detach(canary);
  const auto seen = std::move(contexts);
  if (seen.size() != kCanaryCalls ||
      std::any_of(seen.begin(), seen.end(), [](const auto& words) { return words.empty(); })) {
    throw std::runtime_error("a kernel's Compute is not where it was expected");
  }
  // Every context points to the `terminate` flag in its run's RunOptions, also inside subgraphs.
  layout.run_key = the_only(
      offsets_where(kContextSpan, kWord,
                    [&](size_t at) {
                      const Address key = seen.front()[at / kWord];
                      return key > options && key < options + kOptionsSpan &&
                             std::all_of(
                                 seen.begin(), seen.end(),
                                 [&](const auto& words) { return words[at / kWord] == key; });
                    }),
      "a kernel's run");
  layout.run_key_target = seen.front()[layout.run_key / kWord] - options;
  const auto starts = offsets_where(kContextSpan - 2 * sizeof(uint32_t), sizeof(uint32_t),
                                    [&](size_t at) { return holds_value_starts(seen, at); });
  layout.value_starts = starts.size() == 1 ? starts.front() : 0;
  return layout;
}

}  // namespace opscope::onnxruntime
