// What per-element arithmetic needs in order to compile for both the host and a GPU.
#pragma once

#include <cmath>
#include <cstdint>
#include <type_traits>

#ifdef __CUDACC__
#define HOST_DEVICE __host__ __device__ __forceinline__
#else
#define HOST_DEVICE inline __attribute__((always_inline))
#endif

namespace backport_ops {

// float16 and bfloat16 are storage only: arithmetic on them is done in float.
template <class T>
using Wide = std::conditional_t<std::is_same_v<T, double>, double, float>;

template <class T>
HOST_DEVICE T larger(T a, T b) {
  return a > b ? a : b;
}

template <class T>
HOST_DEVICE T smaller(T a, T b) {
  return a < b ? a : b;
}

HOST_DEVICE int64_t ceil_div(int64_t count, int64_t size) { return (count + size - 1) / size; }

}  // namespace backport_ops
