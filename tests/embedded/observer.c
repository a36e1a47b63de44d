// Prints all that a preloaded library could have changed: at the start, and after it has loaded
// the library in its argument.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static void observe(void) {
  const int error = errno;
  const char* message = dlerror();
  dprintf(1, "errno %d, dlerror %s\n", error, message ? message : "none");
  struct stat tasks;
  stat("/proc/self/task", &tasks);
  dprintf(1, "threads %d\n", (int)tasks.st_nlink - 2);
  for (int descriptor = 0; descriptor < 1024; ++descriptor) {
    if (fcntl(descriptor, F_GETFD) >= 0) dprintf(1, "descriptor %d\n", descriptor);
  }
  sigset_t blocked;
  sigprocmask(SIG_BLOCK, NULL, &blocked);
  for (int number = 1; number < NSIG; ++number) {
    struct sigaction action = {0};
    sigaction(number, NULL, &action);
    if (action.sa_handler || sigismember(&blocked, number) > 0) dprintf(1, "signal %d\n", number);
  }
}

int main(int count, char** arguments) {
  const int error = errno, heap_bytes = mallinfo().arena;
  dprintf(1, "heap %d\n", heap_bytes);
  errno = error;
  observe();
  errno = EDOM;
  if (count < 2 || !dlopen(arguments[1], RTLD_NOW)) return 1;
  observe();
  dprintf(1, "heap in use %d\n", mallinfo().uordblks);
}
