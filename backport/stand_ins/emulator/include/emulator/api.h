// The usual calls of CUDA's runtime. There is one device, and all work is done when a call returns.
#pragma once

#include <cstring>
#include <utility>

#include "runtime.h"

#define CUDA_VERSION 12080
#define CUDART_VERSION CUDA_VERSION
#define cudaStreamDefault 0
#define cudaStreamNonBlocking 1
#define cudaEventDisableTiming 2

using cudaEvent_t = struct CUevent_st*;

enum cudaMemcpyKind {
  cudaMemcpyHostToHost,
  cudaMemcpyHostToDevice,
  cudaMemcpyDeviceToHost,
  cudaMemcpyDeviceToDevice,
  cudaMemcpyDefault,
};
enum cudaFuncAttribute {
  cudaFuncAttributeMaxDynamicSharedMemorySize = 8,
  cudaFuncAttributePreferredSharedMemoryCarveout,
};
enum cudaFuncCache { cudaFuncCachePreferNone, cudaFuncCachePreferShared, cudaFuncCachePreferL1 };
enum cudaSharedMemConfig {
  cudaSharedMemBankSizeDefault,
  cudaSharedMemBankSizeFourByte,
  cudaSharedMemBankSizeEightByte,
};
enum cudaDeviceAttr {
  cudaDevAttrMaxThreadsPerBlock = 1,
  cudaDevAttrMaxSharedMemoryPerBlock = 8,
  cudaDevAttrWarpSize = 10,
  cudaDevAttrMultiProcessorCount = 16,
  cudaDevAttrMaxThreadsPerMultiProcessor = 39,
  cudaDevAttrComputeCapabilityMajor = 75,
  cudaDevAttrComputeCapabilityMinor = 76,
  cudaDevAttrMaxSharedMemoryPerBlockOptin = 97,
};

// The limits of an H100.
struct cudaDeviceProp {
  char name[256] = "emulator";
  size_t totalGlobalMem = size_t{8} << 30;
  size_t sharedMemPerBlock = emulator::kUsualSharedBytes;
  size_t sharedMemPerBlockOptin = emulator::kMostSharedBytes;
  size_t sharedMemPerMultiprocessor = 228 << 10;
  int regsPerBlock = 1 << 16;
  int warpSize = emulator::kLanes;
  int maxThreadsPerBlock = emulator::kMostThreads;
  int maxThreadsDim[3] = {1024, 1024, 64};
  int maxGridSize[3] = {0x7fffffff, 65535, 65535};
  int major = 9, minor = 0;
  int multiProcessorCount = 132;
  int maxThreadsPerMultiProcessor = 2048;
  int maxBlocksPerMultiProcessor = 32;
};

namespace emulator {

template <class T, class Value>
cudaError_t answer(T* to, Value value) {
  *to = static_cast<T>(value);
  return cudaSuccess;
}

}  // namespace emulator

inline cudaError_t cudaPeekAtLastError() { return emulator::last_error; }
inline cudaError_t cudaGetLastError() { return std::exchange(emulator::last_error, cudaSuccess); }
inline const char* cudaGetErrorString(cudaError_t error) {
  switch (error) {
    case cudaSuccess: return "no error";
    case cudaErrorInvalidConfiguration: return "invalid configuration argument";
    case cudaErrorIllegalAddress: return "an illegal memory access was encountered";
    default: return "invalid argument";
  }
}
inline const char* cudaGetErrorName(cudaError_t error) { return cudaGetErrorString(error); }

inline cudaError_t cudaGetDevice(int* device) { return emulator::answer(device, 0); }
inline cudaError_t cudaGetDeviceCount(int* count) { return emulator::answer(count, 1); }
inline cudaError_t cudaSetDevice(int device) { return device ? cudaErrorInvalidDevice : cudaSuccess; }
inline cudaError_t cudaGetDeviceProperties(cudaDeviceProp* to, int) {
  return emulator::answer(to, cudaDeviceProp());
}
inline cudaError_t cudaDeviceGetAttribute(int* to, cudaDeviceAttr attribute, int) {
  const cudaDeviceProp chip;
  switch (attribute) {
    case cudaDevAttrMaxThreadsPerBlock: *to = chip.maxThreadsPerBlock; break;
    case cudaDevAttrMaxSharedMemoryPerBlock: *to = chip.sharedMemPerBlock; break;
    case cudaDevAttrWarpSize: *to = chip.warpSize; break;
    case cudaDevAttrMultiProcessorCount: *to = chip.multiProcessorCount; break;
    case cudaDevAttrMaxThreadsPerMultiProcessor: *to = chip.maxThreadsPerMultiProcessor; break;
    case cudaDevAttrComputeCapabilityMajor: *to = chip.major; break;
    case cudaDevAttrComputeCapabilityMinor: *to = chip.minor; break;
    case cudaDevAttrMaxSharedMemoryPerBlockOptin: *to = chip.sharedMemPerBlockOptin; break;
  }
  return cudaSuccess;
}

inline cudaError_t cudaDeviceSynchronize() { return cudaSuccess; }
inline cudaError_t cudaStreamSynchronize(cudaStream_t) { return cudaSuccess; }
inline cudaError_t cudaStreamCreate(cudaStream_t* to) { return emulator::answer(to, nullptr); }
inline cudaError_t cudaStreamCreateWithFlags(cudaStream_t* to, unsigned) { return cudaStreamCreate(to); }
inline cudaError_t cudaStreamDestroy(cudaStream_t) { return cudaSuccess; }
inline cudaError_t cudaStreamWaitEvent(cudaStream_t, cudaEvent_t, unsigned = 0) { return cudaSuccess; }
inline cudaError_t cudaEventCreate(cudaEvent_t* to) { return emulator::answer(to, nullptr); }
inline cudaError_t cudaEventCreateWithFlags(cudaEvent_t* to, unsigned) { return cudaEventCreate(to); }
inline cudaError_t cudaEventRecord(cudaEvent_t, cudaStream_t = nullptr) { return cudaSuccess; }
inline cudaError_t cudaEventSynchronize(cudaEvent_t) { return cudaSuccess; }
inline cudaError_t cudaEventDestroy(cudaEvent_t) { return cudaSuccess; }

template <class T>
cudaError_t cudaMalloc(T** to, size_t bytes) {
  return emulator::answer(to, emulator::allocate(bytes));
}
template <class T>
cudaError_t cudaMallocHost(T** to, size_t bytes) { return cudaMalloc(to, bytes); }
template <class T>
cudaError_t cudaMallocManaged(T** to, size_t bytes, unsigned = 1) { return cudaMalloc(to, bytes); }
template <class T>
cudaError_t cudaMallocAsync(T** to, size_t bytes, cudaStream_t) { return cudaMalloc(to, bytes); }
inline cudaError_t cudaFree(void* memory) {
  emulator::release(memory);
  return cudaSuccess;
}
inline cudaError_t cudaFreeHost(void* memory) { return cudaFree(memory); }
inline cudaError_t cudaFreeAsync(void* memory, cudaStream_t) { return cudaFree(memory); }

inline cudaError_t cudaMemset(void* to, int byte, size_t bytes) {
  std::memset(to, byte, bytes);
  return cudaSuccess;
}
inline cudaError_t cudaMemsetAsync(void* to, int byte, size_t bytes, cudaStream_t = nullptr) {
  return cudaMemset(to, byte, bytes);
}
inline cudaError_t cudaMemcpy(void* to, const void* from, size_t bytes, cudaMemcpyKind) {
  std::memmove(to, from, bytes);
  return cudaSuccess;
}
inline cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind,
                                   cudaStream_t = nullptr) {
  return cudaMemcpy(to, from, bytes, kind);
}
template <class T>
cudaError_t cudaGetSymbolAddress(void** to, T& symbol) { return emulator::answer(to, &symbol); }
template <class T>
cudaError_t cudaMemcpyToSymbol(T& symbol, const void* from, size_t bytes, size_t offset = 0,
                               cudaMemcpyKind kind = cudaMemcpyHostToDevice) {
  return cudaMemcpy(reinterpret_cast<char*>(&symbol) + offset, from, bytes, kind);
}
template <class T>
cudaError_t cudaMemcpyToSymbolAsync(T& symbol, const void* from, size_t bytes, size_t offset,
                                    cudaMemcpyKind kind, cudaStream_t = nullptr) {
  return cudaMemcpyToSymbol(symbol, from, bytes, offset, kind);
}
template <class T>
cudaError_t cudaMemcpyFromSymbol(void* to, const T& symbol, size_t bytes, size_t offset = 0,
                                 cudaMemcpyKind kind = cudaMemcpyDeviceToHost) {
  return cudaMemcpy(to, reinterpret_cast<const char*>(&symbol) + offset, bytes, kind);
}

template <class Kernel>
cudaError_t cudaFuncSetAttribute(Kernel, cudaFuncAttribute attribute, int value) {
  if (attribute != cudaFuncAttributeMaxDynamicSharedMemorySize) return cudaSuccess;
  if (size_t(value) > emulator::kMostSharedBytes) return cudaErrorInvalidValue;
  if (size_t(value) > emulator::shared_bytes_limit) emulator::shared_bytes_limit = value;
  return cudaSuccess;
}
template <class Kernel>
cudaError_t cudaFuncSetCacheConfig(Kernel, cudaFuncCache) { return cudaSuccess; }
template <class Kernel>
cudaError_t cudaFuncSetSharedMemConfig(Kernel, cudaSharedMemConfig) { return cudaSuccess; }
template <class Kernel>
cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, Kernel, int threads, size_t) {
  return emulator::answer(blocks, cudaDeviceProp().maxThreadsPerMultiProcessor / threads);
}
template <class Kernel>
cudaError_t cudaOccupancyMaxPotentialBlockSize(int* blocks, int* threads, Kernel, size_t = 0,
                                               int most_threads = 0) {
  *blocks = cudaDeviceProp().multiProcessorCount;
  return emulator::answer(threads, most_threads ? most_threads : emulator::kMostThreads);
}

inline cudaError_t cudaLaunchKernel(const void* kernel, dim3 grid, dim3 block, void** arguments,
                                    size_t shared_bytes = 0, cudaStream_t = nullptr) {
  emulator::launch_by_address(kernel, {grid, block, shared_bytes}, arguments);
  return emulator::last_error;
}
