#include "tflite/trampolines.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <utility>

namespace opscope::tflite {
namespace {

// A runtime has some 300 kernel functions, and a process may hold more than one runtime.
constexpr size_t kManyTrampolines = 768, kFewTrampolines = 32;

[[gnu::noinline]] Status timed(Invoke kernel, Context* context, Node* node) {
  return dispatch({context, node, kernel, nullptr, nullptr});
}

[[gnu::noinline]] Status timed_with_data(InvokeWithData kernel, void* data, Context* context,
                                         Node* node) {
  return dispatch({context, node, nullptr, kernel, data});
}

Status hidden(Invoke kernel, Context* context, Node* node) {
  return call_without_profiler({context, node, kernel, nullptr, nullptr});
}

Status hidden_with_data(InvokeWithData kernel, void* data, Context* context, Node* node) {
  return call_without_profiler({context, node, nullptr, kernel, data});
}

Status announced(Prepare prepare, Context* context, Delegate* delegate) {
  const Status status = prepare(context, delegate);
  after_delegation(context);
  return status;
}

// A table of N trampolines. Each trampoline calls `call` with the original function that it
// replaces, followed by its own arguments.
template <size_t N, auto call, class... Arguments>
class Table {
 public:
  using Function = Status (*)(Arguments...);

  static bool reroute(Function& function) {
    if (position_of(function) < N) return true;
    for (size_t i = 0; i < N; ++i) {
      // Each entry is written once, by the first thread that claims it. The table is lock-free, so
      // a fork cannot leave a lock held.
      Function held = kernels_[i].load(std::memory_order_relaxed);
      if (!held && kernels_[i].compare_exchange_strong(held, function, std::memory_order_relaxed)) {
        held = function;
      }
      if (held != function) continue;
      // A release store, because interpreters on other threads may share an external registration.
      __atomic_store_n(&function, trampolines()[i], __ATOMIC_RELEASE);
      return true;
    }
    return false;
  }

  static void restore(Function& function) {
    const size_t i = position_of(function);
    if (i < N) function = kernels_[i].load(std::memory_order_relaxed);
  }

 private:
  template <size_t I>
  static Status trampoline(Arguments... arguments) {
    return call(kernels_[I].load(std::memory_order_relaxed), arguments...);
  }

  template <size_t... I>
  static constexpr std::array<Function, N> make(std::index_sequence<I...>) {
    return {trampoline<I>...};
  }

  static const std::array<Function, N>& trampolines() {
    static constexpr std::array<Function, N> all = make(std::make_index_sequence<N>());
    return all;
  }

  static size_t position_of(Function function) {
    return std::find(trampolines().begin(), trampolines().end(), function) - trampolines().begin();
  }

  // Relaxed: an entry is the address of code, and nothing else is published through it.
  static inline std::atomic<Function> kernels_[N];
};

using Plain = Table<kManyTrampolines, timed, Context*, Node*>;
using WithData = Table<kFewTrampolines, timed_with_data, void*, Context*, Node*>;
using Hidden = Table<kFewTrampolines, hidden, Context*, Node*>;
using HiddenWithData = Table<kFewTrampolines, hidden_with_data, void*, Context*, Node*>;
using Announced = Table<kFewTrampolines, announced, Context*, Delegate*>;

// Calls `change` on the invoke function that the runtime will use. It checks the possible functions
// in the same order as the runtime does.
template <class Change>
bool with_invoke(Registration& registration, Change change) {
  ExternalRegistration* const external = registration.external;
  if (external && external->builtin_code != registration.builtin_code) return false;
  if (external && external->node_index == -1) {
    if (external->invoke) return change(Plain(), external->invoke);
    // The kernel has no other invoke function, so its ExternalRegistration must be the newer,
    // longer struct. Only then is it safe to read `invoke_with_data`.
    if (!registration.invoke)
      return external->invoke_with_data && change(WithData(), external->invoke_with_data);
  }
  // The runtime recognises an unresolved custom operator by the address of its `invoke`, so that
  // address must not be replaced.
  const bool may_be_unresolved =
      registration.builtin_code == kCustomCode && !registration.init && !registration.prepare;
  return registration.invoke && !may_be_unresolved && change(Plain(), registration.invoke);
}

}  // namespace

bool reroute(Registration& registration) {
  return with_invoke(registration, [](auto table, auto& invoke) { return table.reroute(invoke); });
}

void reroute(Delegate& delegate) {
  if (delegate.prepare) Announced::reroute(delegate.prepare);
}

void hide_profiler_from_prepare(Registration& registration) {
  if (registration.prepare) Hidden::reroute(registration.prepare);
  ExternalRegistration* const external = registration.external;
  if (!external || external->node_index != -1) return;
  if (external->prepare) Hidden::reroute(external->prepare);
  const bool is_longer_form = !external->invoke && !registration.invoke;
  if (is_longer_form && external->prepare_with_data) {
    HiddenWithData::reroute(external->prepare_with_data);
  }
}

void restore(Registration& registration) {
  with_invoke(registration, [](auto table, auto& invoke) {
    table.restore(invoke);
    return true;
  });
}

}  // namespace opscope::tflite
