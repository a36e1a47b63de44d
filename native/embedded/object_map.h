// Finds what opscope knows of one of a runtime's objects, by that object's address.
//
// It takes no lock, so runs on many threads do not contend, and a fork may happen at any moment.
// Any threads may use it at once, except that an object must not be taken out while it is in use.
// The runtime demands the same for releasing the object.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>

namespace opscope::embedded {

// It has no destructor, because other threads may still be running models while the program exits.
template <class Value>
class ObjectMap {
 public:
  // Returns null for an unknown object.
  Value* find(const void* object) const noexcept {
    const Node* const node = node_of(object);
    return node ? node->value : nullptr;
  }

  // Replaces what was known of the object. Throws std::bad_alloc.
  Value& put(const void* object, std::unique_ptr<Value> value) {
    take(object);
    Node& node = claim_node(object);
    node.value = value.release();
    return *node.value;
  }

  std::unique_ptr<Value> take(const void* object) noexcept {
    Node* const node = node_of(object);
    if (!node) return nullptr;
    std::unique_ptr<Value> value(std::exchange(node->value, nullptr));
    node->object.store(nullptr, std::memory_order_release);  // Pairs with `claim_node`.
    return value;
  }

 private:
  // A node is never freed, so a search can always pass through it. A later object reuses it.
  struct Node {
    std::atomic<const void*> object;
    // Only threads that have the object read this. The program synchronises when it passes the
    // object to them.
    Value* value;
    Node* next;  // It never changes once the node is in its list.
  };
  static constexpr int kListBits = 8;

  std::atomic<Node*>& list_of(const void* object) const {
    constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
    return lists_[reinterpret_cast<uintptr_t>(object) * kGoldenRatio >> (64 - kListBits)];
  }

  Node* node_of(const void* object) const {
    if (!object) return nullptr;
    Node* node = list_of(object).load(std::memory_order_acquire);  // Acquires every `next`.
    while (node && node->object.load(std::memory_order_relaxed) != object) node = node->next;
    return node;
  }

  Node& claim_node(const void* object) {
    std::atomic<Node*>& list = list_of(object);
    Node* first = list.load(std::memory_order_acquire);
    for (Node* node = first; node; node = node->next) {
      const void* none = nullptr;
      if (node->object.compare_exchange_strong(none, object, std::memory_order_acquire))
        return *node;
    }
    Node* const node = new Node{{object}, nullptr, first};
    while (!list.compare_exchange_weak(node->next, node, std::memory_order_release)) {
    }
    return *node;
  }

  mutable std::atomic<Node*> lists_[1 << kListBits] = {};
};

}  // namespace opscope::embedded
