// Takes the place of torch's headers for CUDA's devices, streams and errors.
#pragma once

#include <ATen/Context.h>
#include <c10/core/Allocator.h>
#include <c10/core/DeviceGuard.h>
#include <c10/core/Stream.h>
#include <c10/util/Exception.h>

#include "host.h"

#define C10_CUDA_CHECK(call)                                                         \
  do {                                                                               \
    const cudaError_t emulator_status = call;                                        \
    TORCH_CHECK(!emulator_status, "CUDA error: ", cudaGetErrorString(emulator_status)); \
  } while (0)
#define AT_CUDA_CHECK(call) C10_CUDA_CHECK(call)
#define C10_CUDA_KERNEL_LAUNCH_CHECK() C10_CUDA_CHECK(cudaGetLastError())

namespace c10::cuda {

inline DeviceIndex device_count() { return 1; }
inline DeviceIndex device_count_ensure_non_zero() { return 1; }
inline DeviceIndex current_device() { return 0; }
inline void set_device(DeviceIndex index, bool = false) { C10_CUDA_CHECK(cudaSetDevice(index)); }
inline void device_synchronize() {}
inline void stream_synchronize(cudaStream_t) {}
inline bool hasPrimaryContext(DeviceIndex) { return true; }
inline cudaError_t GetDeviceCount(int* count) { return cudaGetDeviceCount(count); }
inline cudaError_t GetDevice(DeviceIndex* index) { return *index = 0, cudaSuccess; }
inline cudaError_t SetDevice(DeviceIndex index, bool = false) { return cudaSetDevice(index); }
inline cudaError_t MaybeSetDevice(DeviceIndex index) { return cudaSetDevice(index); }
inline DeviceIndex ExchangeDevice(DeviceIndex index) { return set_device(index), 0; }
inline DeviceIndex MaybeExchangeDevice(DeviceIndex index) { return ExchangeDevice(index); }
inline void memcpy_and_sync(void* to, const void* from, int64_t bytes, cudaMemcpyKind kind, cudaStream_t) {
  C10_CUDA_CHECK(cudaMemcpy(to, from, bytes, kind));
}

struct CUDAStream {
  CUDAStream() = default;
  explicit CUDAStream(Stream) {}
  cudaStream_t stream() const { return nullptr; }
  operator cudaStream_t() const { return nullptr; }
  operator Stream() const { return unwrap(); }
  Stream unwrap() const { return Stream(Stream::DEFAULT, device()); }
  Device device() const { return Device(kCUDA, 0); }
  DeviceIndex device_index() const { return 0; }
  void synchronize() const {}
};
inline CUDAStream getCurrentCUDAStream(DeviceIndex = -1) { return {}; }
inline CUDAStream getDefaultCUDAStream(DeviceIndex = -1) { return {}; }
inline CUDAStream getStreamFromPool(bool = false, DeviceIndex = -1) { return {}; }
inline void setCurrentCUDAStream(CUDAStream) {}

struct CUDAGuard {
  explicit CUDAGuard(DeviceIndex index) { set_index(index); }
  explicit CUDAGuard(Device device) { set_device(device); }
  void set_index(DeviceIndex index) { TORCH_CHECK(index <= 0, "CUDA error: invalid device ordinal"); }
  void set_device(Device device) {
    TORCH_CHECK(device.is_cuda(), "a guard for CUDA was given the device ", device);
    set_index(device.index());
  }
};

struct OptionalCUDAGuard {
  OptionalCUDAGuard() = default;
  explicit OptionalCUDAGuard(std::optional<Device> device) { if (device) set_device(*device); }
  explicit OptionalCUDAGuard(std::optional<DeviceIndex> index) { if (index) set_index(*index); }
  void set_index(DeviceIndex index) { CUDAGuard{index}; }
  void set_device(Device device) { CUDAGuard{device}; }
};

struct CUDAStreamGuard {
  explicit CUDAStreamGuard(Stream) {}
};

namespace CUDACachingAllocator {
inline Allocator* get() { return GetAllocator(kCUDA); }
inline void* raw_alloc(size_t bytes) { return emulator::allocate(bytes); }
inline void raw_delete(void* memory) { emulator::release(memory); }
inline void emptyCache() {}
}  // namespace CUDACachingAllocator

}  // namespace c10::cuda

namespace at::cuda {

using namespace c10::cuda;

inline bool is_available() { return true; }
inline int64_t getNumGPUs() { return 1; }
inline int warp_size() { return emulator::kLanes; }
inline c10::Allocator* getCUDADeviceAllocator() { return CUDACachingAllocator::get(); }
inline cudaDeviceProp* getCurrentDeviceProperties() {
  static cudaDeviceProp chip;
  return &chip;
}
inline cudaDeviceProp* getDeviceProperties(c10::DeviceIndex) { return getCurrentDeviceProperties(); }

}  // namespace at::cuda
