// Kernel launches on a tensor's device and on torch's current stream there.
#pragma once

#include <cuda_runtime.h>
#include <torch/csrc/stable/accelerator.h>

#include "common/checks.h"
#include "common/scalar.h"

namespace backport_ops {

constexpr int kWarp = 32;
constexpr int kThreads = 256;

// Makes a tensor's device current for as long as it lives.
class Launcher {
 public:
  explicit Launcher(const Tensor& tensor) : guard_(tensor.get_device_index()) {
    void* stream = nullptr;
    TORCH_ERROR_CODE_CHECK(aoti_torch_get_current_cuda_stream(tensor.get_device_index(), &stream));
    stream_ = static_cast<cudaStream_t>(stream);
  }

  template <class... Parameters, class... Arguments>
  void run(void (*kernel)(Parameters...), unsigned blocks, Arguments... arguments) const {
    kernel<<<blocks, kThreads, 0, stream_>>>(arguments...);
    const cudaError_t status = cudaGetLastError();
    if (status != cudaSuccess) {
      throw std::runtime_error(join("a CUDA kernel did not start: ", cudaGetErrorString(status)));
    }
  }

 private:
  torch::stable::accelerator::DeviceGuard guard_;
  cudaStream_t stream_;
};

template <class Body>
__global__ void __launch_bounds__(kThreads) each_index(int64_t count, Body body) {
  const int64_t step = int64_t{gridDim.x} * kThreads;
  for (int64_t i = int64_t{blockIdx.x} * kThreads + threadIdx.x; i < count; i += step) body(i);
}

// Runs `body(i)` for every i in [0, count), on the device of `tensor`.
template <class Body>
void launch_each(const Tensor& tensor, int64_t count, Body body) {
  constexpr int64_t kMostBlocks = 1 << 16;
  if (count == 0) return;
  const auto blocks = static_cast<unsigned>(smaller(ceil_div(count, kThreads), kMostBlocks));
  Launcher(tensor).run(each_index<Body>, blocks, count, body);
}

// For bodies launched with kWarp indices per item: every lane gets the result of all lanes.
template <class T>
__device__ T warp_sum(T value) {
  for (int step = kWarp / 2; step > 0; step /= 2) value += __shfl_xor_sync(~0u, value, step);
  return value;
}

template <class T>
__device__ T warp_max(T value) {
  for (int step = kWarp / 2; step > 0; step /= 2) {
    value = larger(value, __shfl_xor_sync(~0u, value, step));
  }
  return value;
}

}  // namespace backport_ops
