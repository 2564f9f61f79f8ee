// CUDA's functions of numbers. The fast ones are as exact as the others here.
#pragma once

#include <math.h>

#include <limits>

#include "bits.h"
#include "roundings.h"
#include "runtime.h"

#define EMULATOR_MIN_MAX(Result, A, B)                                         \
  inline Result min(A a, B b) { return (Result)b < (Result)a || a != a ? b : a; } \
  inline Result max(A a, B b) { return (Result)b > (Result)a || a != a ? b : a; }
#define EMULATOR_MIN_MAX_OF_BOTH(Wide, Narrow) \
  EMULATOR_MIN_MAX(Wide, Wide, Wide)           \
  EMULATOR_MIN_MAX(Wide, Wide, Narrow)         \
  EMULATOR_MIN_MAX(Wide, Narrow, Wide)         \
  EMULATOR_MIN_MAX(Narrow, Narrow, Narrow)
EMULATOR_MIN_MAX_OF_BOTH(unsigned, int)
EMULATOR_MIN_MAX_OF_BOTH(unsigned long, long)
EMULATOR_MIN_MAX_OF_BOTH(unsigned long long, long long)
EMULATOR_MIN_MAX_OF_BOTH(double, float)

inline float rsqrtf(float x) { return 1 / sqrtf(x); }
inline float rsqrt(float x) { return rsqrtf(x); }
inline double rsqrt(double x) { return 1 / sqrt(x); }
inline float fdividef(float a, float b) { return a / b; }
inline float normcdff(float x) { return erfcf(-x * float(M_SQRT1_2)) / 2; }
inline double normcdf(double x) { return erfc(-x * M_SQRT1_2) / 2; }
inline void sincos(float x, float* sine, float* cosine) { sincosf(x, sine, cosine); }
inline float __saturatef(float x) { return x > 0 ? fminf(x, 1) : 0; }

// The C library declares these names too, and does not define them.
#define __expf expf
#define __exp10f exp10f
#define __logf logf
#define __log2f log2f
#define __log10f log10f
#define __powf powf
#define __sinf sinf
#define __cosf cosf
#define __tanf tanf
#define __sincosf sincosf
#define __fdividef fdividef

#define EMULATOR_ARITHMETIC(letter, T)                      \
  inline T __##letter##add_rn(T a, T b) { return a + b; }   \
  inline T __##letter##sub_rn(T a, T b) { return a - b; }   \
  inline T __##letter##mul_rn(T a, T b) { return a * b; }   \
  inline T __##letter##div_rn(T a, T b) { return a / b; }   \
  inline T __##letter##rcp_rn(T x) { return 1 / x; }        \
  inline T __##letter##sqrt_rn(T x) { return sqrt(x); }
EMULATOR_ARITHMETIC(f, float)
EMULATOR_ARITHMETIC(d, double)
inline float __frsqrt_rn(float x) { return rsqrtf(x); }
inline float __fmaf_rn(float a, float b, float c) { return fmaf(a, b, c); }
inline double __fma_rn(double a, double b, double c) { return fma(a, b, c); }

namespace emulator {

}  // namespace emulator

EMULATOR_ROUNDINGS(__float2int, int, float)
EMULATOR_ROUNDINGS(__float2uint, unsigned, float)
EMULATOR_ROUNDINGS(__float2ll, long long, float)
EMULATOR_ROUNDINGS(__double2int, int, double)
EMULATOR_ROUNDINGS(__double2ll, long long, double)
inline float __int2float_rn(int x) { return x; }
inline float __uint2float_rn(unsigned x) { return x; }
inline float __double2float_rn(double x) { return x; }

#define EMULATOR_SAME_BITS(name, To, From) \
  inline To name(From x) { return emulator::bits_as<To>(x); }
EMULATOR_SAME_BITS(__float_as_int, int, float)
EMULATOR_SAME_BITS(__float_as_uint, unsigned, float)
EMULATOR_SAME_BITS(__int_as_float, float, int)
EMULATOR_SAME_BITS(__uint_as_float, float, unsigned)
EMULATOR_SAME_BITS(__double_as_longlong, long long, double)
EMULATOR_SAME_BITS(__longlong_as_double, double, long long)

inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
inline int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __ffsll(long long x) { return __builtin_ffsll(x); }
inline unsigned __brev(unsigned x) {
  unsigned reversed = 0;
  for (int bit = 0; bit < 32; ++bit) reversed = reversed << 1 | (x >> bit & 1);
  return reversed;
}
inline int __mul24(int a, int b) { return (a << 8 >> 8) * (b << 8 >> 8); }
inline unsigned __umul24(unsigned a, unsigned b) { return (a & 0xffffff) * (b & 0xffffff); }
inline int __mulhi(int a, int b) { return int64_t{a} * b >> 32; }
inline unsigned __umulhi(unsigned a, unsigned b) { return uint64_t{a} * b >> 32; }
inline uint64_t __umul64hi(uint64_t a, uint64_t b) { return __uint128_t{a} * b >> 64; }

template <class T>
T __ldg(const T* address) { return *address; }
template <class T>
T __ldcg(const T* address) { return *address; }
template <class T>
T __ldcs(const T* address) { return *address; }
[[noreturn]] inline void __trap() { __builtin_trap(); }
