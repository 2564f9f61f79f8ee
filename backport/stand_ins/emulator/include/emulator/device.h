// What nvcc gives to every file. The words that are defined as themselves are left for rewrite.py.
#pragma once

#define __host__ __host__
#define __device__ __device__
#define __shared__ __shared__
#define __global__ __global__

#include <assert.h>
#include <float.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <type_traits>
#include <utility>

#include "atomics.h"
#include "host.h"
#include "intrinsics.h"
#include "warps.h"

#pragma GCC visibility push(default)
extern const uint3 threadIdx, blockIdx;
extern const dim3 blockDim, gridDim;
#pragma GCC visibility pop
constexpr int warpSize = emulator::kLanes;

namespace emulator {

// `kernel<<<c>>>(a)` becomes `launcher(call of kernel, c)(a)`, so that `a` is evaluated once.
template <class Call>
auto launcher(Call call, Configuration configuration) {
  return [=](auto... arguments) {
    auto thread = [&] { call(arguments...); };
    using Thread = decltype(thread);
    run_grid(configuration, [](void* each) { (*static_cast<Thread*>(each))(); }, &thread);
  };
}

// `(void*)kernel` goes through this, since an address alone has lost the types of the arguments.
class KernelAddress {
 public:
  template <class... Arguments>
  KernelAddress(void (*kernel)(Arguments...)) : address(reinterpret_cast<void*>(kernel)) {
    remember_kernel(address, [](const void* known, const Configuration& launch, void** arguments) {
      const auto typed = reinterpret_cast<void (*)(Arguments...)>(const_cast<void*>(known));
      run(typed, launch, arguments, std::index_sequence_for<Arguments...>());
    });
  }
  operator void*() const { return address; }

 private:
  template <class... Arguments, size_t... kPlaces>
  static void run(void (*kernel)(Arguments...), const Configuration& launch, void** arguments,
                  std::index_sequence<kPlaces...>) {
    launcher(kernel, launch)(*static_cast<Arguments*>(arguments[kPlaces])...);
  }

  void* address;
};

template <class T>
T& shared_variable() {
  return *static_cast<T*>(static_shared(sizeof(T)));
}

template <class Array>
auto shared_array() {
  return static_cast<std::remove_extent_t<Array>*>(dynamic_shared());
}

}  // namespace emulator

template <class... Arguments>
cudaError_t cudaLaunchKernel(void (*kernel)(Arguments...), dim3 grid, dim3 block, void** arguments,
                             size_t shared_bytes = 0, cudaStream_t stream = nullptr) {
  const void* address = emulator::KernelAddress(kernel);
  return cudaLaunchKernel(address, grid, block, arguments, shared_bytes, stream);
}
