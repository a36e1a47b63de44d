// The checker: the child process in which a runtime's self-check runs (embedded/child_check.h).
//
//   opscope_checker RUNTIME LEVEL EMBEDDED_LIBRARY [DEPENDENCY...] RUNTIME_LIBRARY
//
// It is plain C, so that the runtime gets the same libstdc++ as in the application.
#include <dlfcn.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "embedded/entries.h"

enum { kRuntime = 1, kLevel, kEmbedded, kFirstLibrary };

int main(int count, char** arguments) {
  if (count <= kFirstLibrary) {
    fputs("opscope starts this program by itself, to check a runtime.\n", stderr);
    return 2;
  }
  // With a limit of 0, the kernel would still pipe a core dump to a crash reporter.
  setrlimit(RLIMIT_CORE, &(struct rlimit){1, 1});
  prctl(PR_SET_PDEATHSIG, SIGKILL);

  for (int i = kFirstLibrary; i < count - 1; ++i) {
    // A second copy of a library that is here already, such as libc, must not be loaded.
    if (!dlopen(basename(arguments[i]), RTLD_LAZY | RTLD_NOLOAD)) dlopen(arguments[i], RTLD_LAZY);
  }
  void* library = dlopen(arguments[count - 1], RTLD_LAZY);
  void* embedded = library ? dlopen(arguments[kEmbedded], RTLD_NOW) : NULL;
  __typeof__(opscope_embedded)* entry = embedded ? dlsym(embedded, "opscope_embedded") : NULL;
  if (entry) {
    entry(NULL)->check(arguments[kRuntime], arguments[kLevel], library);
  } else {
    dprintf(OPSCOPE_VERDICT_DESCRIPTOR, "%s", dlerror());
  }
  _exit(0);  // A runtime may hang in a normal exit.
}
