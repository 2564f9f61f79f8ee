// What compiled kernels call in the emulator's library.
#pragma once

#include <cstddef>
#include <cstdint>

#pragma GCC visibility push(default)

struct uint3 {
  unsigned x, y, z;
};

struct dim3 {
  unsigned x, y, z;
  constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
  constexpr dim3(uint3 other) : x(other.x), y(other.y), z(other.z) {}
  constexpr operator uint3() const { return {x, y, z}; }
};

enum cudaError {
  cudaSuccess = 0,
  cudaErrorInvalidValue = 1,
  cudaErrorMemoryAllocation = 2,
  cudaErrorInvalidConfiguration = 9,
  cudaErrorInvalidDevice = 101,
  cudaErrorNotReady = 600,
  cudaErrorIllegalAddress = 700,
};
using cudaError_t = cudaError;
using cudaStream_t = struct CUstream_st*;

namespace emulator {

constexpr int kLanes = 32;
constexpr int kMostThreads = 1024;
constexpr size_t kUsualSharedBytes = 48 << 10;
constexpr size_t kMostSharedBytes = 227 << 10;

struct Configuration {
  dim3 grid, block;
  size_t shared_bytes;
  Configuration(dim3 grid, dim3 block, size_t shared_bytes = 0, cudaStream_t = nullptr)
      : grid(grid), block(block), shared_bytes(shared_bytes) {}
};

// The lanes of a warp that met, and the value that each brought.
struct Meeting {
  unsigned present;
  uint64_t values[kLanes];
};

void run_grid(const Configuration& configuration, void (*thread)(void*), void* arguments);
using Launch = void (*)(const void* kernel, const Configuration& configuration, void** arguments);
void remember_kernel(const void* kernel, Launch launch);
void launch_by_address(const void* kernel, const Configuration& configuration, void** arguments);
int lane();
const Meeting& meet_warp(unsigned mask, uint64_t value);
// Returns how many threads of the block voted.
int meet_block(int line, bool vote);
int threads_at_barrier();
// Ends the call with an error that is not the code's fault.
[[noreturn]] void unsupported(const char* what);

void* allocate(size_t bytes);
void release(void* memory);
void* static_shared(size_t bytes);
void* dynamic_shared();
void store_atomically(void* to, const void* from, size_t bytes);

extern cudaError_t last_error;
extern size_t shared_bytes_limit;

}  // namespace emulator

#pragma GCC visibility pop
