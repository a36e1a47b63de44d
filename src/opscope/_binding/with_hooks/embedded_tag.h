// Gives the embedded recorder the tag of `opscope.tag`, where Python is the host.
//
// The tag is in a ContextVar. The host may have released the GIL around its run, and taking the GIL
// there could deadlock. So this reads the variable without the GIL, and changes no reference count.
// That is safe because only this thread can change its current context, and because the context
// keeps its values in a tree that is never changed in place. `tp_traverse` walks that tree, so no
// private layout is needed.
#pragma once

#include <Python.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstring>
#include <thread>

#include "embedded/entries.h"

namespace opscope::embedded_tag {

// The type of the variable's values. It is null while no tag may be read.
inline std::atomic<PyTypeObject*> label_type{nullptr};
inline std::atomic<int> readers{0};

struct Search {
  PyTypeObject* type;
  PyObject* found;
};

inline int visit(PyObject* object, void* context) {
  Search& search = *static_cast<Search*>(context);
  PyTypeObject* const type = Py_TYPE(object);
  if (type == search.type) search.found = object;
  // The tree's types are `hamt`, `hamt_bitmap_node` and the like.
  const bool is_node =
      !(type->tp_flags & Py_TPFLAGS_HEAPTYPE) && std::strncmp(type->tp_name, "hamt", 4) == 0;
  return is_node ? type->tp_traverse(object, visit, context) : search.found != nullptr;
}

inline void start(PyObject* type) { label_type = reinterpret_cast<PyTypeObject*>(type); }

// Call this before Python finalizes, because that frees the contexts of daemon threads. The wait
// has a limit, because the child of a fork may have inherited a reader that never ends.
inline void stop() {
  label_type = nullptr;
  for (int waits = 0; readers && waits < 1000; ++waits) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

}  // namespace opscope::embedded_tag

// The preloaded library finds this function by its name. It is like opscope_preloaded::copy_tag.
extern "C" __attribute__((visibility("default"))) size_t opscope_copy_python_tag(char* tag) {
  using namespace opscope::embedded_tag;
  ++readers;
  Search search{label_type, nullptr};
  const PyThreadState* const thread = search.type ? PyGILState_GetThisThreadState() : nullptr;
  if (PyObject* const context = thread ? thread->context : nullptr) {
    Py_TYPE(context)->tp_traverse(context, visit, &search);
  }
  const size_t size = search.found ? std::min<size_t>(Py_SIZE(search.found), OPSCOPE_TAG_BYTES) : 0;
  if (size) std::memcpy(tag, PyBytes_AS_STRING(search.found), size);
  --readers;
  return size;
}
