#include "onnxruntime/probe.h"

#include <algorithm>
#include <stdexcept>

#include "memory/search.h"
#include "onnxruntime/hook.h"
#include "onnxruntime/shadow.h"

namespace opscope::onnxruntime {
namespace {

constexpr const char* kContextType = "N11onnxruntime15OpKernelContextE";
constexpr size_t kContextSpan = 192, kOptionsSpan = 128;
constexpr size_t kCanaryCalls = 4;  // Three nodes, and one in a branch.

// For each observed call, the first words of its OpKernelContext. The entry is empty if the
// argument was not an OpKernelContext.
thread_local std::vector<std::vector<Address>> contexts;

Status watch(void* kernel, void* context) {
  const Peek peek;
  const bool is_context = peek.is_a(address_of(context), kContextType);
  contexts.push_back(peek.words(address_of(context), is_context ? kContextSpan : 0));
  return Shadow::of(kernel).compute(kernel, context);
}

}  // namespace

void start_probe(const Layout& layout, const std::vector<Kernel>& canary) {
  contexts.clear();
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
  return layout;
}

}  // namespace opscope::onnxruntime
