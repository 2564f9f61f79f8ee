#include "common/masked_conv2d_gemm.h"
#include "cuda/launch.cuh"

namespace backport_ops {
namespace {

struct Patches {
  Window window;
  const int64_t* positions;
  int64_t count;

  // Where value i of the patches is in the image, or -1.
  __device__ int64_t source(int64_t i) const {
    const int64_t at = source_index(window, positions[i % count], i / count % window.taps());
    return at < 0 ? -1 : at + i / count / window.taps() * window.pixels();
  }
};

template <class T>
void gather(const Patches layout, const Tensor& image, const Tensor& patches) {
  const T* from = reading<T>(image);
  T* to = writing<T>(patches);
  launch_each(patches, patches.numel(), [=] __device__(int64_t i) {
    const int64_t source = layout.source(i);
    to[i] = source < 0 ? T(0) : from[source];
  });
}

template <class T>
void scatter(const Patches layout, const Tensor& patches, const Tensor& sums) {
  const T* from = reading<T>(patches);
  Wide<T>* to = writing<Wide<T>>(sums);
  launch_each(patches, patches.numel(), [=] __device__(int64_t i) {
    const int64_t source = layout.source(i);
    if (source >= 0) atomicAdd(to + source, Wide<T>(from[i]));
  });
}

struct Cuda {
  static Dtype storage(const Tensor& tensor) { return tensor.scalar_type(); }

  static Tensor unfold(const Window& window, const Tensor& positions, const Tensor& image) {
    const Patches layout{window, reading<int64_t>(positions), positions.size(0)};
    const Dtype dtype = image.scalar_type();
    const Tensor patches = empty(image, {1, window.channels * window.taps(), layout.count}, dtype);
    with_type(dtype, [&]<class T>(T) { gather<T>(layout, image, patches); });
    return patches;
  }

  static void fold(const Window& window, const Tensor& positions, const Tensor& patches,
                   const Tensor& sums) {
    const Patches layout{window, reading<int64_t>(positions), positions.size(0)};
    with_type(patches.scalar_type(), [&]<class T>(T) { scatter<T>(layout, patches, sums); });
  }
};

}  // namespace

STABLE_TORCH_LIBRARY_IMPL(backport_ops, CUDA, library) { register_masked_conv2d<Cuda>(library); }

}  // namespace backport_ops
