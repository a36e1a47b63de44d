#include "peak/loops.h"

#if defined(__GNUC__) && defined(__x86_64__)
#include <cpuid.h>
#elif defined(__GNUC__) && defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

namespace opscope::peak {

#if defined(__GNUC__) && defined(__x86_64__)
namespace {

// Each round does `step` once for each chain, whose register has the number \n. The chains do not
// depend on each other, and are enough to fill two units with a latency of up to six cycles.
constexpr int kChains = 12;
// clang-format off
#define OPSCOPE_LOOP(name, start, step, end)                                                  \
  void name(uint64_t rounds) {                                                                \
    asm volatile(start "\n.p2align 6\n1:\n.irp n,0,1,2,3,4,5,6,7,8,9,10,11\n" step            \
                 "\n.endr\ndec %0\njnz 1b\n" end                                              \
                 : "+r"(rounds) : : "cc", "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5",     \
                   "xmm6", "xmm7", "xmm8", "xmm9", "xmm10", "xmm11", "xmm12", "xmm13",        \
                   "xmm14", "xmm15");                                                         \
  }
// The registers start at zero, because a denormal number left in one would be slow.
#define OPSCOPE_AVX_LOOP(name, step) OPSCOPE_LOOP(name, "vzeroall", step, "vzeroupper")

OPSCOPE_AVX_LOOP(fma_512, "vfmadd231ps %%zmm14, %%zmm15, %%zmm\\n")
OPSCOPE_AVX_LOOP(fma_256, "vfmadd231ps %%ymm14, %%ymm15, %%ymm\\n")
OPSCOPE_AVX_LOOP(multiply_add_256,
                 "vmulps %%ymm14, %%ymm15, %%ymm13\nvaddps %%ymm13, %%ymm\\n, %%ymm\\n")
OPSCOPE_LOOP(multiply_add_128,
             ".irp n,0,1,2,3,4,5,6,7,8,9,10,11,13,14,15\nxorps %%xmm\\n, %%xmm\\n\n.endr",
             "movaps %%xmm14, %%xmm13\nmulps %%xmm15, %%xmm13\naddps %%xmm13, %%xmm\\n", "")
OPSCOPE_AVX_LOOP(vnni_512, "vpdpbusd %%zmm14, %%zmm15, %%zmm\\n")
// These bytes are `{vex} vpdpbusd %ymm14, %ymm15, %ymm\n`, which older assemblers do not know.
OPSCOPE_AVX_LOOP(vnni_256, ".byte 0xc4, 0xc2 - (\\n / 8) * 0x80, 0x05, 0x50, 0xc6 + (\\n & 7) * 8")
// Without VNNI, the runtimes need three instructions for the same sums.
OPSCOPE_AVX_LOOP(widening_512, "vpmaddubsw %%zmm14, %%zmm15, %%zmm13\n"
                 "vpmaddwd %%zmm12, %%zmm13, %%zmm13\nvpaddd %%zmm13, %%zmm\\n, %%zmm\\n")
OPSCOPE_AVX_LOOP(widening_256, "vpmaddubsw %%ymm14, %%ymm15, %%ymm13\n"
                 "vpmaddwd %%ymm12, %%ymm13, %%ymm13\nvpaddd %%ymm13, %%ymm\\n, %%ymm\\n")
// clang-format on

// Older compilers have no name for these two features, which CPUID's leaf 7 lists.
bool has_avx_vnni() {
  unsigned a = 0, b = 0, c = 0, d = 0;
  return __get_cpuid_count(7, 0, &a, &b, &c, &d) && a >= 1 &&
         __get_cpuid_count(7, 1, &a, &b, &c, &d) && (a & 1u << 4);
}

bool has_amx_int8() {
  unsigned a = 0, b = 0, c = 0, d = 0;
  return __get_cpuid_count(7, 0, &a, &b, &c, &d) && (d & 1u << 25);
}

Loop with_lanes(void (*run)(uint64_t), int lanes) { return {run, 2 * lanes * kChains}; }

}  // namespace

std::vector<Loop> float32_loops() {
  std::vector<Loop> loops = {with_lanes(multiply_add_128, 4)};
  if (__builtin_cpu_supports("avx")) loops.push_back(with_lanes(multiply_add_256, 8));
  if (__builtin_cpu_supports("fma")) loops.push_back(with_lanes(fma_256, 8));
  if (__builtin_cpu_supports("avx512f")) loops.push_back(with_lanes(fma_512, 16));
  return loops;
}

std::vector<Loop> int8_loops() {
  // AMX is several times faster than these loops, so they would not give that machine's peak.
  if (!__builtin_cpu_supports("avx2") || has_amx_int8()) return {};
  std::vector<Loop> loops = {with_lanes(widening_256, 32)};
  if (has_avx_vnni()) loops.push_back(with_lanes(vnni_256, 32));
  if (__builtin_cpu_supports("avx512bw")) loops.push_back(with_lanes(widening_512, 64));
  if (__builtin_cpu_supports("avx512vnni")) loops.push_back(with_lanes(vnni_512, 64));
  return loops;
}

#elif defined(__GNUC__) && defined(__aarch64__) && defined(__linux__)
namespace {

// Each round does `step` once for each chain, whose register has the number \n. The chains do not
// depend on each other, and are enough to fill four units with a latency of up to five cycles.
constexpr int kChains = 20;
// clang-format off
#define OPSCOPE_CHAINS "0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19"
// The registers start at zero, because a denormal number left in one could be slow.
#define OPSCOPE_LOOP(name, step)                                                               \
  void name(uint64_t rounds) {                                                                 \
    asm volatile(".irp n," OPSCOPE_CHAINS ",30,31\nmovi v\\n\\().16b, #0\n.endr\n"             \
                 "1:\n.irp n," OPSCOPE_CHAINS "\n" step "\n.endr\nsubs %0, %0, #1\nb.ne 1b"    \
                 : "+r"(rounds) : : "cc", "v0", "v1", "v2", "v3", "v4", "v5", "v6", "v7",      \
                   "v8", "v9", "v10", "v11", "v12", "v13", "v14", "v15", "v16", "v17", "v18",  \
                   "v19", "v30", "v31");                                                       \
  }

OPSCOPE_LOOP(fmla, "fmla v\\n\\().4s, v30.4s, v31.4s")
// These two are given as numbers, because the assembler refuses them for the base architecture.
OPSCOPE_LOOP(sdot, ".inst 0x4e9f97c0 + \\n")   // sdot v\n.4s, v30.16b, v31.16b
OPSCOPE_LOOP(smmla, ".inst 0x4e9fa7c0 + \\n")  // smmla v\n.4s, v30.16b, v31.16b
// clang-format on

// Linux's HWCAP_ASIMDDP and HWCAP2_I8MM, which older headers lack.
constexpr unsigned long kHasDotProduct = 1ul << 20, kHasInt8Matrices = 1ul << 13;

}  // namespace

std::vector<Loop> float32_loops() { return {{fmla, 2 * 4 * kChains}}; }

std::vector<Loop> int8_loops() {
  std::vector<Loop> loops;
  if (getauxval(AT_HWCAP) & kHasDotProduct) loops.push_back({sdot, 2 * 16 * kChains});
  if (getauxval(AT_HWCAP2) & kHasInt8Matrices) loops.push_back({smmla, 2 * 32 * kChains});
  return loops;
}

#else

std::vector<Loop> float32_loops() { return {}; }
std::vector<Loop> int8_loops() { return {}; }

#endif

}  // namespace opscope::peak
