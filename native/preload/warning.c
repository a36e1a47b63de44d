// The embedded recorder's only output.
#include <errno.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "preload/preload.h"

enum { kMostTextBytes = 2048, kRememberedWarnings = 256 };

// A program may make thousands of sessions that all have the same problem. Once the table is full,
// every other warning counts as new.
static bool is_new(const char* text) {
  static _Atomic uint64_t written[kRememberedWarnings];
  uint64_t hash = 14695981039346656037u;  // FNV-1a.
  for (; *text; ++text) hash = (hash ^ (unsigned char)*text) * 1099511628211u;
  for (int i = 0; i < kRememberedWarnings; ++i) {
    uint64_t known = 0;
    if (atomic_compare_exchange_strong(&written[i], &known, hash)) return true;
    if (known == hash) return false;
  }
  return true;
}

// A plain write could end the application: with SIGPIPE if nobody reads standard error, and with
// SIGXFSZ if that is a file which has reached the limit of `ulimit -f`.
static void write_without_signal(const char* line, size_t size) {
  sigset_t fatal, before, pending;
  sigemptyset(&fatal);
  sigaddset(&fatal, SIGPIPE);
  sigaddset(&fatal, SIGXFSZ);
  // On Linux this concerns only the calling thread. In old glibc, pthread_sigmask needs libpthread.
  sigprocmask(SIG_BLOCK, &fatal, &before);
  sigpending(&pending);
  if (write(STDERR_FILENO, line, size) < 0 && (errno == EPIPE || errno == EFBIG)) {
    const int raised = errno == EPIPE ? SIGPIPE : SIGXFSZ;
    sigset_t own;
    sigemptyset(&own);
    sigaddset(&own, raised);
    if (!sigismember(&pending, raised)) sigtimedwait(&own, NULL, &(struct timespec){0});
  }
  sigprocmask(SIG_SETMASK, &before, NULL);
}

void write_warning(const char* format, ...) {
  const int saved_errno = errno;
  char text[kMostTextBytes];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(text, sizeof text, format, arguments);
  va_end(arguments);
  if (is_new(text)) {
    char line[kMostTextBytes];
    size_t size = sprintf(line, "opscope: ");
    for (const char* next = text; *next && size + sizeof "\\xff" <= sizeof line; ++next) {
      const unsigned char byte = *next;
      size += sprintf(line + size, byte >= ' ' && byte != 0x7f ? "%c" : "\\x%02x", byte);
    }
    line[size++] = '\n';
    write_without_signal(line, size);
  }
  errno = saved_errno;
}
