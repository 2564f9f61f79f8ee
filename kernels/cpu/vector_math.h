// Lets loops that call exp and log vectorise through glibc's libmvec. glibc announces these forms
// only under -ffast-math, which would break the handling of NaN. Include this header first.
#pragma once

#include <cmath>

#if defined(__GLIBC__) && defined(__x86_64__) && !defined(__clang__)
extern "C" {
__attribute__((simd("notinbranch"))) float expf(float) noexcept;
__attribute__((simd("notinbranch"))) float logf(float) noexcept;
__attribute__((simd("notinbranch"))) double exp(double) noexcept;
__attribute__((simd("notinbranch"))) double log(double) noexcept;
}
// Compiles a function twice. The loader picks the form that this processor can run.
#define ALSO_FOR_AVX512 __attribute__((target_clones("avx512f", "default")))
#else
#define ALSO_FOR_AVX512
#endif
