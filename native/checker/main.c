// The checker: the child process in which a runtime's self-check runs. Its first argument is the
// path of the C++ half, which does the work; see embedded/child_check.h.
#include <dlfcn.h>

#include "embedded/entries.h"

int main(int count, char** arguments) {
  void* library = count > 1 ? dlopen(arguments[1], RTLD_NOW | RTLD_LOCAL) : NULL;
  __typeof__(opscope_embedded)* entry = library ? dlsym(library, "opscope_embedded") : NULL;
  return entry ? entry(NULL)->check(count - 2, arguments + 2) : 2;
}
