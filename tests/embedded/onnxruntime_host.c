// An ordinary program that uses ONNX Runtime's C API. It carries out its arguments in order, as in
//   host open libonnxruntime.so create file model.onnx run 3 release
// and prints a hash of each run's outputs. It declares the few functions that it calls by itself.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum {
  GetErrorMessage = 2,
  CreateEnvWithCustomLogger = 4,
  CreateSession = 7,
  CreateSessionFromArray = 8,
  Run = 9,
  CreateSessionOptions = 10,
  CloneSessionOptions = 12,
  SetSessionExecutionMode = 13,
  EnableProfiling = 14,
  DisableCpuMemArena = 19,
  SetSessionGraphOptimizationLevel = 23,
  SetIntraOpNumThreads = 24,
  SessionGetInputCount = 30,
  SessionGetOutputCount = 31,
  SessionGetInputTypeInfo = 33,
  SessionGetInputName = 36,
  SessionGetOutputName = 37,
  CreateRunOptions = 39,
  RunOptionsSetRunTag = 42,
  RunOptionsSetTerminate = 46,
  CreateTensorAsOrtValue = 48,
  GetTensorMutableData = 51,
  CastTypeInfoToTensorInfo = 55,
  GetTensorElementType = 60,
  GetDimensionsCount = 61,
  GetDimensions = 62,
  GetTensorShapeElementCount = 64,
  GetTensorTypeAndShape = 65,
  CreateCpuMemoryInfo = 69,
  AllocatorFree = 76,
  GetAllocatorWithDefaultOptions = 78,
  ReleaseEnv = 92,
  ReleaseStatus = 93,
  ReleaseMemoryInfo = 94,
  ReleaseSession = 95,
  ReleaseValue = 96,
  ReleaseRunOptions = 97,
  ReleaseTypeInfo = 98,
  ReleaseTensorTypeAndShapeInfo = 99,
  ReleaseSessionOptions = 100,
  CreateEnvWithGlobalThreadPools = 119,
  DisablePerSessionThreads = 120,
  CreateThreadingOptions = 121,
  ReleaseThreadingOptions = 122,
  AddSessionConfigEntry = 130,
  RunWithBinding = 133,
  CreateIoBinding = 134,
  ReleaseIoBinding = 135,
  BindInput = 136,
  BindOutputToDevice = 138,
  GetBoundOutputValues = 140,
  ClearBoundInputs = 141,
  ClearBoundOutputs = 142,
  CreatePrepackedWeightsContainer = 166,
  CreateSessionWithPrepackedWeightsContainer = 168,
  CreateSessionFromArrayWithPrepackedWeightsContainer = 169,
  RunAsync = 260,
};
enum { kFloat = 1, kInt32 = 6, kInt64 = 7, kBool = 9, kMost = 16 };

// Every argument of these functions is a pointer or an integer, so one type serves for all.
typedef intptr_t Word;
typedef void* (*Function)(Word, Word, Word, Word, Word, Word, Word, Word, Word, Word);
#define WITH_TEN(slot, a, b, c, d, e, f, g, h, i, j, ...)                                      \
  copy->api[slot]((Word)(a), (Word)(b), (Word)(c), (Word)(d), (Word)(e), (Word)(f), (Word)(g), \
                  (Word)(h), (Word)(i), (Word)(j))
#define CALL(...) WITH_TEN(__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0)
#define MUST(...) require(!failed(CALL(__VA_ARGS__)), #__VA_ARGS__)

struct ApiBase {
  const Function* (*get_api)(uint32_t);
};
extern const struct ApiBase* OrtGetApiBase(void) __attribute__((weak));

// One loaded library, and its latest session.
static struct Copy {
  const Function* api;
  void *library, *env, *allocator, *options, *run_options, *session, *binding;
  size_t input_count, output_count;
  char *input_names[kMost], *output_names[kMost];
  void* inputs[kMost];
} copies[kMost];
static _Thread_local struct Copy* copy = copies;  // Most other threads use the first copy.

static int64_t free_size = 1;  // Of each input's free dimensions, but the first of several.
static int has_global_pool, is_verbose;
static atomic_long messages, allocations;

#ifdef COUNTS_ALLOCATIONS
void* __libc_malloc(size_t);
void* malloc(size_t bytes) {
  ++allocations;
  return __libc_malloc(bytes);
}
#endif

static void require(int holds, const char* what) {
  if (holds) return;
  fprintf(stderr, "host: %s has failed\n", what);
  exit(2);
}

static int failed(void* status) {
  if (!status) return 0;
  printf("error: %s\n", (const char*)CALL(GetErrorMessage, status));
  CALL(ReleaseStatus, status);
  return 1;
}

static void count_message(void) { ++messages; }

static void start(const struct ApiBase* (*get_api_base)(void)) {
  require(get_api_base != NULL, "finding the API");
  copy->api = get_api_base()->get_api(16);
  if (has_global_pool) {
    void* threading;
    MUST(CreateThreadingOptions, &threading);
    MUST(CreateEnvWithGlobalThreadPools, 4, "host", threading, &copy->env);
    CALL(ReleaseThreadingOptions, threading);
  } else {
    MUST(CreateEnvWithCustomLogger, count_message, NULL, is_verbose ? 0 : 4, "host", &copy->env);
  }
  MUST(GetAllocatorWithDefaultOptions, &copy->allocator);
  MUST(CreateSessionOptions, &copy->options);
  if (has_global_pool) MUST(DisablePerSessionThreads, copy->options);
}

static void open_library(const char* path, int flags) {
  copy->library = dlopen(path, RTLD_NOW | flags);
  require(copy->library != NULL, dlerror());
  start(dlsym(copy->library, "OrtGetApiBase"));
}

static void close_library(void) {
  CALL(ReleaseRunOptions, copy->run_options);
  CALL(ReleaseSessionOptions, copy->options);
  CALL(ReleaseEnv, copy->env);
  Dl_info info;
  require(!copy->library || !dlclose(copy->library), "dlclose");
  puts(dladdr(copy->api, &info) ? "still loaded" : "unloaded");
  *copy = (struct Copy){0};
}

static void make_inputs(void) {
  for (size_t at = 0; at < copy->input_count; ++at) {
    void *type, *tensor, *data;
    int element_type;
    size_t rank, count = 1;
    int64_t shape[kMost];
    MUST(SessionGetInputTypeInfo, copy->session, at, &type);
    MUST(CastTypeInfoToTensorInfo, type, &tensor);
    MUST(GetTensorElementType, tensor, &element_type);
    MUST(GetDimensionsCount, tensor, &rank);
    MUST(GetDimensions, tensor, shape, rank);
    CALL(ReleaseTypeInfo, type);
    for (size_t axis = 0; axis < rank; ++axis) {
      if (shape[axis] < 0) shape[axis] = axis == 0 && rank > 1 && shape[1] < 0 ? 1 : free_size;
      count *= shape[axis];
    }
    CALL(ReleaseValue, copy->inputs[at]);
    MUST(CreateTensorAsOrtValue, copy->allocator, shape, rank, element_type, &copy->inputs[at]);
    MUST(GetTensorMutableData, copy->inputs[at], &data);
    for (size_t i = 0; i < count; ++i) {
      if (element_type == kFloat) ((float*)data)[i] = (float)(i % 7) - 2.5f;
      if (element_type == kInt32) ((int32_t*)data)[i] = 1;
      if (element_type == kInt64) ((int64_t*)data)[i] = 1;
      if (element_type == kBool) ((char*)data)[i] = 1;
    }
  }
}

// `how` is "file" or "bytes", which "-shared" may follow to share the prepacked weights.
static void create(const char* how, const char* path) {
  static void* shared;
  static char* bytes;
  long size = 0;
  if (strstr(how, "shared") && !shared) MUST(CreatePrepackedWeightsContainer, &shared);
  if (strstr(how, "bytes")) {
    FILE* file = fopen(path, "rb");
    require(file && !fseek(file, 0, SEEK_END), path);
    bytes = malloc(size = ftell(file));
    rewind(file);
    require(fread(bytes, size, 1, file) == 1 && !fclose(file), path);
  }
  void *env = copy->env, *options = strstr(how, "default") ? NULL : copy->options;
  void **session = &copy->session, *status;
  if (strstr(how, "shared")) {
    status = size ? CALL(CreateSessionFromArrayWithPrepackedWeightsContainer, env, bytes, size,
                         options, shared, session)
                  : CALL(CreateSessionWithPrepackedWeightsContainer, env, path, options, shared,
                         session);
  } else {
    status = size ? CALL(CreateSessionFromArray, env, bytes, size, options, session)
                  : CALL(CreateSession, env, path, options, session);
  }
  if (size) free(bytes);
  if (failed(status)) return;
  MUST(SessionGetInputCount, *session, &copy->input_count);
  MUST(SessionGetOutputCount, *session, &copy->output_count);
  for (size_t at = 0; at < copy->input_count; ++at) {
    MUST(SessionGetInputName, *session, at, copy->allocator, &copy->input_names[at]);
  }
  for (size_t at = 0; at < copy->output_count; ++at) {
    MUST(SessionGetOutputName, *session, at, copy->allocator, &copy->output_names[at]);
  }
  make_inputs();
}

static void release(void) {
  CALL(ReleaseIoBinding, copy->binding);
  CALL(ReleaseSession, copy->session);
  copy->binding = copy->session = NULL;
  while (copy->input_count)
    MUST(AllocatorFree, copy->allocator, copy->input_names[--copy->input_count]);
  while (copy->output_count)
    MUST(AllocatorFree, copy->allocator, copy->output_names[--copy->output_count]);
}

// Prints the hash of the outputs, whose elements have at least four bytes, and releases them.
static void show(void** outputs) {
  uint64_t hash = 14695981039346656037u;
  for (size_t at = 0; at < copy->output_count; ++at) {
    void* tensor;
    unsigned char* data;
    size_t count;
    MUST(GetTensorTypeAndShape, outputs[at], &tensor);
    MUST(GetTensorShapeElementCount, tensor, &count);
    MUST(GetTensorMutableData, outputs[at], &data);
    for (size_t i = 0; i < 4 * count; ++i) hash = (hash ^ data[i]) * 1099511628211u;
    CALL(ReleaseTensorTypeAndShapeInfo, tensor);
    CALL(ReleaseValue, outputs[at]);
  }
  printf("outputs %016llx\n", (unsigned long long)hash);
}

static void* run_into(void** outputs, size_t input_count) {
  return CALL(Run, copy->session, copy->run_options, copy->input_names, copy->inputs, input_count,
              copy->output_names, copy->output_count, outputs);
}

static void* run(void* count) {
  for (Word left = (Word)count; left > 0; --left) {
    void* outputs[kMost] = {0};
    if (!failed(run_into(outputs, copy->input_count))) show(outputs);
  }
  return NULL;
}

static void run_on_threads(int threads, Word count) {
  pthread_t started[kMost];
  for (int at = 0; at < threads; ++at) pthread_create(&started[at], NULL, run, (void*)count);
  for (int at = 0; at < threads; ++at) pthread_join(started[at], NULL);
}

static void bind(void) {
  void* memory;
  if (!copy->binding) MUST(CreateIoBinding, copy->session, &copy->binding);
  for (size_t at = 0; at < copy->input_count; ++at) {
    MUST(BindInput, copy->binding, copy->input_names[at], copy->inputs[at]);
  }
  MUST(CreateCpuMemoryInfo, 0, 0, &memory);
  CALL(ClearBoundOutputs, copy->binding);
  for (size_t at = 0; at < copy->output_count; ++at) {
    MUST(BindOutputToDevice, copy->binding, copy->output_names[at], memory);
  }
  CALL(ReleaseMemoryInfo, memory);
}

static void run_bound(int count) {
  while (count--) {
    void** outputs;
    size_t output_count;
    if (failed(CALL(RunWithBinding, copy->session, copy->run_options, copy->binding))) continue;
    MUST(GetBoundOutputValues, copy->binding, copy->allocator, &outputs, &output_count);
    show(outputs);
    MUST(AllocatorFree, copy->allocator, outputs);
  }
}

static void on_finished(void* finished, void** outputs, size_t count, void* status) {
  if (!failed(status) && count == copy->output_count) show(outputs);
  sem_post(finished);
}

// All of the runs are in flight at once.
static void run_async(int count) {
  static sem_t finished;
  void*(*outputs)[kMost] = calloc(count, sizeof *outputs);
  int started = 0;
  sem_init(&finished, 0, 0);
  while (count--) {
    started += !failed(CALL(RunAsync, copy->session, copy->run_options, copy->input_names,
                            copy->inputs, copy->input_count, copy->output_names, copy->output_count,
                            outputs[count], on_finished, &finished));
  }
  while (started--) sem_wait(&finished);
  free(outputs);
}

static void run_silently(long count) {
  while (count--) {
    void* outputs[kMost] = {0};
    require(!failed(run_into(outputs, copy->input_count)), "a run");
    for (size_t at = 0; at < copy->output_count; ++at) CALL(ReleaseValue, outputs[at]);
  }
}

static void* run_for_ever(void* of_copy) {
  copy = of_copy;
  run_silently(-1);
  return NULL;
}

// The child makes `count` runs and exits.
static void run_in_child(Word count) {
  int status;
  if (!fork()) {
    alarm(20);
    run((void*)count);
    _exit(0);
  }
  require(wait(&status) > 0 && status == 0, "the child");
}

// Speaks like benchmarks/worker.py.
static void take_turns(void) {
  puts(dlsym(RTLD_DEFAULT, "opscope_tag") ? "True" : "False");
  for (long untimed, timed; scanf("%ld %ld", &untimed, &timed) == 2;) {
    struct rusage before, after;
    struct timespec from, to;
    run_silently(untimed);
    getrusage(RUSAGE_THREAD, &before);
    clock_gettime(CLOCK_MONOTONIC, &from);
    run_silently(timed);
    clock_gettime(CLOCK_MONOTONIC, &to);
    getrusage(RUSAGE_THREAD, &after);
    printf("%f %ld\n", ((to.tv_sec - from.tv_sec) * 1e9 + (to.tv_nsec - from.tv_nsec)) / timed,
           after.ru_minflt - before.ru_minflt);
  }
}

static void* run_options(void) {
  if (!copy->run_options) MUST(CreateRunOptions, &copy->run_options);
  return copy->run_options;
}

static void set_thread_tag(const char* tag) {
  void (*opscope_tag)(const char*) = dlsym(RTLD_DEFAULT, "opscope_tag");
  if (opscope_tag) opscope_tag(tag);
}

static void clone_options(void) {
  void* original = copy->options;
  MUST(CloneSessionOptions, original, &copy->options);
  CALL(ReleaseSessionOptions, original);
}

static void renew_options(void) {
  CALL(ReleaseSessionOptions, copy->options);
  MUST(CreateSessionOptions, &copy->options);
}

static void run_without_inputs(void) {
  void* outputs[kMost] = {0};
  require(failed(run_into(outputs, 0)), "failing");
}

static void count_allocations(long runs) {
  const long before = allocations;
  run_silently(runs);
  printf("allocations %ld\n", allocations - before);
}

int main(int count, char** words) {
  pthread_t background;
  setvbuf(stdout, NULL, _IOLBF, 0);
  for (char** word = words + 1; word < words + count; ++word) {
    // clang-format off
#define ON(name, arguments, action) if (!strcmp(*word, name)) { action; word += arguments; continue; }
    ON("global-pool", 0, has_global_pool = 1)
    ON("verbose", 0, is_verbose = 1)
    ON("copy", 1, copy = &copies[atoi(word[1])])
    ON("linked", 0, start(OrtGetApiBase))
    ON("open", 1, open_library(word[1], 0))
    ON("open-deepbind", 1, open_library(word[1], RTLD_DEEPBIND))
    ON("close", 0, close_library())
    ON("threads", 1, MUST(SetIntraOpNumThreads, copy->options, atoi(word[1])))
    ON("parallel", 0, MUST(SetSessionExecutionMode, copy->options, 1))
    ON("optimise", 1, MUST(SetSessionGraphOptimizationLevel, copy->options, atoi(word[1])))
    ON("no-arena", 0, MUST(DisableCpuMemArena, copy->options))
    ON("config", 2, MUST(AddSessionConfigEntry, copy->options, word[1], word[2]))
    ON("profile", 1, MUST(EnableProfiling, copy->options, word[1]))
    ON("clone-options", 0, clone_options())
    ON("new-options", 0, renew_options())
    ON("create", 2, create(word[1], word[2]))
    ON("release", 0, release())
    ON("size", 1, free_size = atoi(word[1]); make_inputs())
    ON("run-tag", 1, MUST(RunOptionsSetRunTag, run_options(), word[1]))
    ON("terminate", 0, MUST(RunOptionsSetTerminate, run_options()))
    ON("tag", 1, set_thread_tag(word[1]))
    ON("run", 1, run((void*)atol(word[1])))
    ON("run-without-inputs", 0, run_without_inputs())
    ON("run-on-threads", 2, run_on_threads(atoi(word[1]), atol(word[2])))
    ON("run-async", 1, run_async(atoi(word[1])))
    ON("run-in-child", 1, run_in_child(atol(word[1])))
    ON("run-in-background", 0, pthread_create(&background, NULL, run_for_ever, copy))
    ON("bind", 0, bind())
    ON("unbind", 0, CALL(ClearBoundInputs, copy->binding))
    ON("run-bound", 1, run_bound(atoi(word[1])))
    ON("count-allocations", 1, count_allocations(atol(word[1])))
    ON("count-messages", 0, printf("messages %ld\n", (long)messages))
    ON("take-turns", 0, take_turns())
    ON("sleep-ms", 1, usleep(1000 * atoi(word[1])))
    ON("release-at-exit", 0, atexit(release))
    ON("kill", 0, raise(SIGKILL))
    ON("quit", 0, _exit(0))
    // clang-format on
    require(0, *word);
  }
  return 0;
}
