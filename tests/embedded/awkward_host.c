// Linked into onnxruntime_host.c, this makes it an awkward parent. The variable AWKWARD says how.
#define _GNU_SOURCE
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

static int is(const char* how) { return getenv("AWKWARD") && strstr(getenv("AWKWARD"), how); }

static void notice_child(int unused) { _exit(70); }

static void* wait_for_children(void* unused) {
  while (wait(NULL) < 0 && errno == ECHILD) usleep(200);
  _exit(71);
}

// A second lasts 30 ms, so that a test need not wait for the whole time limit.
int poll(struct pollfd* descriptors, nfds_t count, int ms) {
  if (is("hurried")) ms = ms * 3 / 100;
  const struct timespec limit = {ms / 1000, ms % 1000 * 1000000};
  return ppoll(descriptors, count, ms < 0 ? NULL : &limit, NULL);
}

__attribute__((constructor)) static void start(void) {
  pthread_t thread;
  struct rlimit cores;
  int ends[2];
  getrlimit(RLIMIT_CORE, &cores);
  cores.rlim_cur = cores.rlim_max;
  setrlimit(RLIMIT_CORE, &cores);
  if (is("ignores")) signal(SIGCHLD, SIG_IGN);
  if (is("handles")) signal(SIGCHLD, notice_child);
  if (is("waits")) pthread_create(&thread, NULL, wait_for_children, NULL);
  if (is("closes")) close(0), close(1), close(2);
  if (is("unread") && !pipe(ends)) dup2(ends[1], 2), close(ends[0]);
}

// No child of any kind may be left, and a closed stream must still be closed.
__attribute__((destructor)) static void end(void) {
  if (waitpid(-1, NULL, WNOHANG | __WALL) >= 0) _exit(72);
  if (is("closes") && !(close(0) && close(1) && close(2))) _exit(73);
}
