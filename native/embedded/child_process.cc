// A child that has called exec always sends SIGCHLD, and every `wait` of its parent sees it. So the
// program is started by a go-between, which never calls exec, and which ends without a signal.
//
// The go-between is made as by vfork: it shares the application's memory, and the calling thread
// sleeps until it has ended. So it copies no memory, and it may call libc in that thread's place.
#include "embedded/child_process.h"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <memory>
#include <system_error>

#include "embedded/entries.h"
#include "recorder/clock.h"

// glibc's other name for `clone`. ThreadSanitizer replaces `clone`, and takes each call for a fork.
extern "C" int __clone(int (*function)(void*), void* stack, int flags, void* argument, ...);

namespace opscope::embedded {
namespace {

constexpr long kCloseRange = 436;  // The same on x86-64 and aarch64. Older headers lack it.

// This is in a shared mapping, because Valgrind gives the go-between a copy of all other memory.
struct Job {
  alignas(16) char stack[256 << 10];
  char* const* command;
  char* const* environment;
  int time_limit_s;

  int start_error, status;
  bool has_status, has_timed_out;
  size_t output_bytes;
  char output[16 << 10];
};

// Returns an error's number, or 0.
int spawn(const Job& job, int output, pid_t& child) {
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, output, OPSCOPE_VERDICT_DESCRIPTOR);
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    posix_spawn_file_actions_addopen(&files, stream, "/dev/null", O_RDWR, 0);
  }
  sigset_t none;
  sigemptyset(&none);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigmask(&attributes, &none);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
  const int error =
      posix_spawn(&child, job.command[0], &files, &attributes, job.command, job.environment);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  return error;
}

// Returns false if the time ran out first.
bool read_to_end(Job& job, int input) {
  const int64_t deadline_ns = monotonic_ns() + job.time_limit_s * int64_t{1'000'000'000};
  for (;;) {
    pollfd waiting{input, POLLIN, 0};
    const int ready = poll(&waiting, 1, std::max<int64_t>(deadline_ns - monotonic_ns(), 0) / 1e6);
    if (ready < 0 && errno == EINTR) continue;
    if (ready <= 0) return false;
    const ssize_t size =
        read(input, job.output + job.output_bytes, sizeof job.output - job.output_bytes);
    if (size <= 0) return true;
    job.output_bytes += size;
  }
}

void run_job(Job& job) {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC)) {
    job.start_error = errno;
    return;
  }
  // Above the descriptors that the child gets, even if the standard streams are closed.
  const int output = fcntl(ends[1], F_DUPFD_CLOEXEC, OPSCOPE_VERDICT_DESCRIPTOR + 1);
  pid_t child = 0;
  job.start_error = output < 0 ? errno : spawn(job, output, child);
  close(ends[1]);
  if (output >= 0) close(output);
  if (!job.start_error) {
    job.has_timed_out = !read_to_end(job, ends[0]);
    if (job.has_timed_out) kill(child, SIGKILL);
    job.has_status = TEMP_FAILURE_RETRY(waitpid(child, &job.status, 0)) == child;
  }
  close(ends[0]);
}

// These changes touch only the go-between, which has its own descriptors and signal actions.
int go_between(void* job) {
  sigset_t all;
  sigfillset(&all);
  sigprocmask(SIG_SETMASK, &all, nullptr);
  signal(SIGCHLD, SIG_DFL);
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  syscall(kCloseRange, 0u, ~0u, 0);
  run_job(*static_cast<Job*>(job));
  return 0;
}

// The application's handlers must never run in the go-between. The other signals are not blocked,
// so that SIGTERM, for example, still ends the application at once.
sigset_t handled_signals() {
  sigset_t handled;
  sigemptyset(&handled);
  for (int number = 1; number < NSIG; ++number) {
    struct sigaction action;
    if (sigaction(number, nullptr, &action) == 0 && action.sa_handler != SIG_DFL) {
      sigaddset(&handled, number);
    }
  }
  return handled;
}

std::vector<char*> pointers_to(const std::vector<std::string>& texts) {
  std::vector<char*> pointers;
  for (const std::string& text : texts) pointers.push_back(const_cast<char*>(text.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

}  // namespace

ChildResult run_child(const std::vector<std::string>& command,
                      const std::vector<std::string>& environment, int time_limit_s) {
  const std::vector<char*> arguments = pointers_to(command), variables = pointers_to(environment);
  void* const memory =
      mmap(nullptr, sizeof(Job), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) throw std::bad_alloc();
  const std::unique_ptr<Job, void (*)(Job*)> job(static_cast<Job*>(memory),
                                                 [](Job* job) { munmap(job, sizeof(Job)); });
  job->command = arguments.data();
  job->environment = variables.data();
  job->time_limit_s = time_limit_s;

  const sigset_t handled = handled_signals();
  sigset_t mask;
  int cancelling;
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancelling);
  pthread_sigmask(SIG_BLOCK, &handled, &mask);
  const pid_t middle = __clone(go_between, std::end(job->stack), CLONE_VM | CLONE_VFORK, job.get());
  pthread_sigmask(SIG_SETMASK, &mask, nullptr);
  if (middle > 0) {
    TEMP_FAILURE_RETRY(waitpid(middle, nullptr, __WCLONE));
  } else {
    run_job(*job);  // An emulator, such as QEMU, cannot make a child that ends without a signal.
  }
  pthread_setcancelstate(cancelling, nullptr);

  if (job->start_error) throw std::system_error(job->start_error, std::generic_category());
  return {{job->output, job->output_bytes},
          job->has_status ? std::optional(job->status) : std::nullopt,
          job->has_timed_out};
}

}  // namespace opscope::embedded
