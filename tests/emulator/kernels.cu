// Each function launches one kernel on 256 floats, which start as 0, 1, 2 and so on.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#define CASE(name, ...) \
  extern "C" int name(float* x) { \
    __VA_ARGS__; \
    return cudaGetLastError(); \
  }
#define KERNEL(name, grid, block, ...) \
  __global__ void name##_kernel(float* x) { \
    const int t = threadIdx.x; \
    __VA_ARGS__; \
  } \
  CASE(name, name##_kernel<<<grid, block>>>(x))

KERNEL(shuffle_down, 1, 64, x[t] = __shfl_down_sync(~0u, x[t], 3, 8))
KERNEL(shuffle_up, 1, 64, x[t] = __shfl_up_sync(~0u, x[t], 3))
KERNEL(shuffle_xor, 1, 64, x[t] = __shfl_xor_sync(~0u, x[t], 5))
KERNEL(ballot, 1, 40, x[t] = __popc(__ballot_sync(~0u, t % 3 == 0)))
KERNEL(divergent, 1, 32, if (t < 16) x[t] = __shfl_sync(0xffff, x[t], 1);
       x[t] = __reduce_add_sync(~0u, int(x[t])))
KERNEL(votes, 1, 100, x[t] = __syncthreads_count(t < 7))
KERNEL(mirror, 2, 128, __shared__ float unused[3], tile[128]; x += 128 * blockIdx.x; tile[t] = x[t];
       __syncthreads(); x[t] = tile[127 - t])
KERNEL(atomic, 4, 64, atomicAdd(x, 1.f))
KERNEL(vectors, 1, 64, float4& own = reinterpret_cast<float4*>(x)[t];
       own = make_float4(own.w, own.z, own.y, own.x))
KERNEL(roundings, 1, 1, x[0] = __half2float(__int2half_rz(2051));
       x[1] = __half2float(__int2half_ru(2049)); x[2] = __half2float(__float2half_rd(-2049));
       x[3] = __half2float(__float2half_rz(1e9f)); x[4] = __bfloat162float(__int2bfloat16_rz(-259));
       x[5] = __half2int_rd(__float2half(-1.5f)); x[6] = __float2int_rn(2.5f))
KERNEL(architecture, 1, 1, x[0] = __CUDA_ARCH__)

KERNEL(no_barrier, 1, 128, __shared__ float tile[128]; tile[t] = x[t]; x[t] = tile[127 - t])
KERNEL(read_outside, 1, 256, x[t] = x[t + 1])
KERNEL(write_outside, 1, 256, x[t - 1] = 0)
KERNEL(shared_outside, 1, 33, __shared__ float tile[32]; tile[t] = 0)
KERNEL(no_atomic, 4, 1, x[0] += 1)
KERNEL(missed_barrier, 1, 64, if (t < 32) __syncthreads())
KERNEL(too_many_threads, 1, 1025, x[0] = t)
KERNEL(from_host, 1, 1, x[0] = 1)

namespace outer {
template <class T, bool kTwice>
__global__ void mirror_dynamic(T* x, int count) {
  extern __shared__ __align__(sizeof(T)) unsigned char bytes[];
  T* tile = reinterpret_cast<T*>(bytes);
  const int t = threadIdx.y * blockDim.x + threadIdx.x;
  tile[t] = x[t];
  __syncthreads();
  x[t] = tile[count - 1 - t] * (kTwice ? 2 : 1);
}
}  // namespace outer
CASE(dynamic, int count = 255;
     if (x) ::outer::mirror_dynamic<float, (2 > 1)><<<1, dim3(16, 16), 256 * sizeof(float)>>>(x, ++count))

struct Line {
  float slope, offset;
  char padding[40];
};
template <class T, int kSign>
__global__ void __launch_bounds__(256) scale(T* x, const Line line) {
  x[threadIdx.x] = kSign * line.slope * x[threadIdx.x] + line.offset;
}
void* const chosen[] = {(void*)scale<float, 1>, reinterpret_cast<void*>(&scale<float, -1>)};
CASE(by_address, Line line{2, 1}; void* arguments[] = {&x, &line};
     for (void* kernel : chosen) cudaLaunchKernel(kernel, 1, 256, arguments, 0, nullptr);
     cudaLaunchKernel(scale<float, 1>, 1, 256, arguments))

template <class Body>
__global__ void each(Body body) { body(threadIdx.x); }
CASE(lambda, each<<<1, 256>>>([=] __device__(int t) { x[t] = -x[t]; }))

// The other file has another function of this name.
__device__ float constant() { return 1; }
KERNEL(own_function, 1, 1, x[0] = constant())

__global__ void narrow_kernel(const float* x, __half* half, __nv_bfloat16* bfloat, float* back) {
  const int i = blockIdx.x;
  half[i] = __float2half(x[i]);
  bfloat[i] = __float2bfloat16(x[i]);
  back[2 * i] = __half2float(half[i]);
  back[2 * i + 1] = __bfloat162float(bfloat[i]);
}
extern "C" void narrow(float* x, __half* half, __nv_bfloat16* bfloat, float* back, int count) {
  narrow_kernel<<<count, 1>>>(x, half, bfloat, back);
}

__global__ void ptx_kernel(float* x) { asm volatile("mov.f32 %0, 0f3F800000;" : "=f"(x[0])); }
extern "C" void ptx(float* x) try { ptx_kernel<<<1, 1>>>(x); } catch (...) {}

extern "C" int endless(float* x) {
  int launches = 0;
  try {
    for (; launches < 1'000'000; ++launches) architecture_kernel<<<1, 1>>>(x);
  } catch (...) {}
  return launches;
}
