// A program that runs models through LiteRT's C API, and knows nothing of opscope. Its arguments
// are a script of these words:
//
//   open LIBRARY, close    load and unload the runtime
//   load MODEL             make another model. The words below concern all models that are loaded
//   profiled               turn LiteRT's own profiler on, for the models that are loaded later
//   fill BYTE              set every byte of the inputs
//   tag TEXT               call opscope_tag, if there is such a function
//   run COUNT              run each model, and print its status and a hash of its outputs
//   threads COUNT          the same, with each model on a thread of its own
//   fork COUNT             the same, in a child process
//   free                   free the models
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define CALL(name, ...) ((int (*)())dlsym(library, "LiteRt" #name))(__VA_ARGS__)
#define MUST(name, ...) \
  if (CALL(name, __VA_ARGS__)) exit(fprintf(stderr, #name " failed\n"))

enum { kMost = 8, kBytes = 1 << 18, kCpu = 1 };

static struct model {
  void *model, *compiled, *buffers[kMost];  // The inputs, then the outputs.
  unsigned char* memory[kMost];
  size_t inputs, outputs;
  int status;
  pthread_t thread;
} models[kMost];
static void *library, *environment;
static int model_count, run_count, is_profiled;

static void load(struct model* m, const char* path) {
  void *options, *opaque, *graph, *tensor;
  if (!environment) MUST(CreateEnvironment, 0, NULL, &environment);
  // Older versions take no environment, and refuse the null.
  if (CALL(CreateModelFromFile, NULL, path, &m->model)) MUST(CreateModelFromFile, path, &m->model);
  MUST(CreateOptions, &options);
  MUST(SetOptionsHardwareAccelerators, options, kCpu);
  if (is_profiled) {
    MUST(CreateOpaqueOptions, "runtime_options_string", strdup("enable_profiling = true"), free,
         &opaque);
    MUST(AddOpaqueOptions, options, opaque);
  }
  MUST(CreateCompiledModel, environment, m->model, options, &m->compiled);
  MUST(GetModelSubgraph, m->model, (size_t)0, &graph);
  MUST(GetNumSubgraphInputs, graph, &m->inputs);
  MUST(GetNumSubgraphOutputs, graph, &m->outputs);
  for (size_t i = 0; i < m->inputs + m->outputs; ++i) {
    uint64_t type[128];
    if (i < m->inputs) MUST(GetSubgraphInput, graph, i, &tensor);
    if (i >= m->inputs) MUST(GetSubgraphOutput, graph, i - m->inputs, &tensor);
    MUST(GetRankedTensorType, tensor, type);
    m->memory[i] = memset(aligned_alloc(64, kBytes), 0, kBytes);
    MUST(CreateTensorBufferFromHostMemory, type, m->memory[i], (size_t)kBytes, free,
         &m->buffers[i]);
  }
}

static void* run(void* model) {
  struct model* m = model;
  for (int i = 0; i < run_count; ++i) {
    m->status = CALL(RunCompiledModel, m->compiled, (size_t)0, m->inputs, m->buffers, m->outputs,
                     m->buffers + m->inputs);
  }
  return NULL;
}

static void run_all(int count, int has_threads) {
  run_count = count;
  for (struct model* m = models; m < models + model_count; ++m) {
    has_threads ? (void)pthread_create(&m->thread, NULL, run, m) : (void)run(m);
  }
  for (struct model* m = models; m < models + model_count; ++m) {
    if (has_threads) pthread_join(m->thread, NULL);
    uint32_t hash = 0;
    for (size_t i = m->inputs; i < m->inputs + m->outputs; ++i) {
      for (int at = 0; at < kBytes; ++at) hash = hash * 31 + m->memory[i][at];
    }
    printf("%d %08x\n", m->status, hash);
  }
  fflush(stdout);
}

int main(int count, char** words) {
  while (*++words) {
    const char* const word = *words;
    if (!strcmp(word, "open")) {
      if (!(library = dlopen(*++words, RTLD_NOW))) return fprintf(stderr, "%s\n", dlerror());
    } else if (!strcmp(word, "close")) {
      CALL(DestroyEnvironment, environment);
      environment = NULL;
      dlclose(library);
    } else if (!strcmp(word, "load")) {
      load(&models[model_count++], *++words);
    } else if (!strcmp(word, "profiled")) {
      is_profiled = 1;
    } else if (!strcmp(word, "fill")) {
      const int byte = atoi(*++words);
      for (struct model* m = models; m < models + model_count; ++m) {
        for (size_t i = 0; i < m->inputs; ++i) memset(m->memory[i], byte, kBytes);
      }
    } else if (!strcmp(word, "tag")) {
      void (*const tag)(const char*) = dlsym(RTLD_DEFAULT, "opscope_tag");
      ++words;
      if (tag) tag(*words);
    } else if (!strcmp(word, "run") || !strcmp(word, "threads")) {
      run_all(atoi(*++words), word[0] == 't');
    } else if (!strcmp(word, "fork")) {
      int status;
      const int runs = atoi(*++words);
      if (!fork()) run_all(runs, 0), exit(0);
      if (wait(&status) < 0 || status) return 1;
    } else if (!strcmp(word, "free")) {
      while (model_count) {
        struct model* m = &models[--model_count];
        CALL(DestroyCompiledModel, m->compiled);
        for (size_t i = 0; i < m->inputs + m->outputs; ++i)
          CALL(DestroyTensorBuffer, m->buffers[i]);
        CALL(DestroyModel, m->model);
      }
    } else {
      return fprintf(stderr, "unknown word: %s\n", word);
    }
  }
}
