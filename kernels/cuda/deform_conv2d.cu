// A warp takes a site, and its lanes take neighbouring channels, so memory is read in whole lines.
#include "common/deform_conv2d_gemm.h"
#include "cuda/launch.cuh"

namespace backport_ops {
namespace {

// A batch as a kernel sees it.
template <class T>
struct Sites {
  DeformShape shape;
  const T *images, *offsets, *masks;
  int64_t first, rows;

  explicit Sites(const DeformBatch& batch)
      : shape(batch.shape),
        images(reading<T>(batch.image)),
        offsets(reading<T>(batch.offset)),
        masks(reading<T>(batch.mask)),
        first(batch.first),
        rows(batch.rows) {}

  int64_t threads() const { return rows * shape.taps() * shape.deform_groups * kWarp; }

  // Calls `use(site, index in the images, index in the patches)` for thread i's channels.
  template <class Use>
  __device__ Site<Wide<T>> each_channel(int64_t i, Use use) const {
    const int64_t group = i / kWarp % shape.deform_groups, rest = i / kWarp / shape.deform_groups;
    const int64_t row = rest / shape.taps(), tap = rest % shape.taps();
    const Site<Wide<T>> site = shape.site(offsets, masks, first + row, tap, group);
    const int64_t image = site.image * shape.pixels() * shape.channels;
    const int64_t size = shape.deform_channels();
    for (int64_t c = group * size + i % kWarp; c < (group + 1) * size; c += kWarp) {
      use(site, image + c, shape.patch_index(rows, row, tap, c));
    }
    return site;
  }
};

template <class T>
void sample_patches(const DeformBatch& batch, const Tensor& patches) {
  const Sites<T> sites(batch);
  T* to = writing<T>(patches);
  launch_each(patches, sites.threads(), [=] __device__(int64_t i) {
    sites.each_channel(i, [&](const Site<Wide<T>>& site, int64_t in_image, int64_t in_patch) {
      const T* channel = sites.images + in_image;
      to[in_patch] = site.mask * site.taps.read(site.taps.value, channel, sites.shape.channels);
    });
  });
}

template <class T>
void fold_patches(const DeformBatch& batch, const Tensor& patch_grads, const DeformSums& sums) {
  using W = Wide<T>;
  const Sites<T> sites(batch);
  const T* grads = reading<T>(patch_grads);
  W* image_sums = writing<W>(sums.image);
  T* offset_sums = writing<T>(sums.offset);
  T* mask_sums = writing<T>(sums.mask);
  launch_each(patch_grads, sites.threads(), [=] __device__(int64_t i) {
    const int64_t step = sites.shape.channels;
    W value = 0, by_y = 0, by_x = 0;
    const Site<W> site = sites.each_channel(i, [&](const Site<W>& at, int64_t in_image,
                                                   int64_t in_patch) {
      const Taps<W>& taps = at.taps;
      const T* channel = sites.images + in_image;
      const W grad = grads[in_patch];
      value += grad * taps.read(taps.value, channel, step);
      by_y += grad * taps.read(taps.by_y, channel, step);
      by_x += grad * taps.read(taps.by_x, channel, step);
      for (int k = 0; k < 4; ++k) {
        if (taps.pixel[k] == kNoPixel) continue;
        atomicAdd(image_sums + in_image + taps.pixel[k] * step, at.mask * taps.value.of[k] * grad);
      }
    });
    value = warp_sum(value);
    by_y = warp_sum(by_y);
    by_x = warp_sum(by_x);
    if (i % kWarp > 0) return;
    offset_sums[site.y_index] = site.mask * by_y;
    offset_sums[site.x_index] = site.mask * by_x;
    if (sites.masks) mask_sums[site.mask_index] = value;
  });
}

struct Cuda {
  static Dtype storage(const Tensor& tensor) { return tensor.scalar_type(); }

  static void unfold(const DeformBatch& batch, const Tensor& patches) {
    with_type(patches.scalar_type(), [&]<class T>(T) { sample_patches<T>(batch, patches); });
  }

  static void fold(const DeformBatch& batch, const Tensor& patch_grads, const DeformSums& sums) {
    with_type(patch_grads.scalar_type(),
              [&]<class T>(T) { fold_patches<T>(batch, patch_grads, sums); });
  }
};

}  // namespace

STABLE_TORCH_LIBRARY_IMPL(backport_ops, CUDA, library) { register_deform_conv2d<Cuda>(library); }

}  // namespace backport_ops
