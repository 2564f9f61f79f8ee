#include "common/deform_conv2d_gemm.h"
#include "cpu/corners.h"
#include "cpu/parallel.h"

namespace backport_ops {
namespace {

// A run is a range of channels within one deformable group and one group: it has one site, and is
// contiguous both in the image and in the patches.
template <class T>
struct Runs {
  explicit Runs(const DeformBatch& batch)
      : batch(batch), offsets(reading<T>(batch.offset)), masks(reading<T>(batch.mask)) {}

  Site<T> site(int64_t row, int64_t tap, int64_t deform_group) const {
    return batch.shape.site(offsets, masks, batch.first + row, tap, deform_group);
  }

  // Calls `use(index in the images, index in the patches, length)` for the runs in [first, end).
  template <class Use>
  void each(const Site<T>& site, int64_t row, int64_t tap, int64_t first, int64_t end,
            Use use) const {
    const DeformShape& shape = batch.shape;
    const int64_t image = site.image * shape.pixels() * shape.channels;
    while (first < end) {
      const int64_t count =
          smaller(end - first, shape.group_channels() - first % shape.group_channels());
      use(image + first, shape.patch_index(batch.rows, row, tap, first), count);
      first += count;
    }
  }

  const DeformBatch& batch;
  const T *offsets, *masks;
};

// Calls `visit(site, each_run)` for every site, with the rows shared out between threads.
template <class T, class Visit>
void each_site(const DeformBatch& batch, Visit visit) {
  const DeformShape& shape = batch.shape;
  const Runs<T> runs(batch);
  const int64_t size = shape.deform_channels();
  parallel_each(batch.rows, shape.taps() * shape.channels * 4, [&](int64_t row) {
    for (int64_t tap = 0; tap < shape.taps(); ++tap) {
      for (int64_t group = 0; group < shape.deform_groups; ++group) {
        const Site<T> site = runs.site(row, tap, group);
        visit(site,
              [&](auto use) { runs.each(site, row, tap, group * size, (group + 1) * size, use); });
      }
    }
  });
}

template <class T>
void sample_patches(const DeformBatch& batch, T* patches) {
  const int64_t channels = batch.shape.channels;
  const T* images = reading<T>(batch.image);
  const std::vector<T> outside(channels);
  each_site<T>(batch, [&](const Site<T>& site, auto each_run) {
    each_run([&](int64_t in_image, int64_t in_patch, int64_t count) {
      const Corners<T> corners(site.taps, images + in_image, channels, outside.data());
      corners.each(count, [to = patches + in_patch, mask = site.mask](int64_t c, T sample) {
        to[c] = mask * sample;
      });
    });
  });
}

template <class T>
void fold_into_offsets(const DeformBatch& batch, const T* patch_grads, T* offsets, T* masks) {
  const int64_t channels = batch.shape.channels;
  const T* images = reading<T>(batch.image);
  const std::vector<T> outside(channels);
  each_site<T>(batch, [&](const Site<T>& site, auto each_run) {
    Slopes<T> sums;
    each_run([&](int64_t in_image, int64_t in_patch, int64_t count) {
      const Corners<T> corners(site.taps, images + in_image, channels, outside.data());
      corners.add_products(patch_grads + in_patch, count, sums);
    });
    offsets[site.y_index] = site.mask * sums.by_y;
    offsets[site.x_index] = site.mask * sums.by_x;
    if (batch.mask) masks[site.mask_index] = sums.value;
  });
}

template <class T>
void fold_into_image(const DeformBatch& batch, const T* patch_grads, T* images) {
  const DeformShape& shape = batch.shape;
  const Runs<T> runs(batch);
  const int64_t size = shape.deform_channels();
  parallel_channels(shape.channels, batch.rows * shape.taps() * 4, [&](int64_t first, int64_t end) {
    for (int64_t i = 0; i < batch.rows * shape.taps(); ++i) {
      const int64_t row = i / shape.taps(), tap = i % shape.taps();
      for (int64_t group = first / size; group * size < end; ++group) {
        const Site<T> site = runs.site(row, tap, group);
        runs.each(site, row, tap, larger(first, group * size), smaller(end, (group + 1) * size),
                  [&](int64_t in_image, int64_t in_patch, int64_t count) {
                    spread(site.taps, site.mask, patch_grads + in_patch, count, images + in_image,
                           shape.channels);
                  });
      }
    }
  });
}

struct Cpu {
  static Dtype storage(const Tensor& tensor) { return wide_dtype(tensor); }

  static void unfold(const DeformBatch& batch, const Tensor& patches) {
    with_wide_type(patches, [&]<class T>(T) { sample_patches(batch, writing<T>(patches)); });
  }

  static void fold(const DeformBatch& batch, const Tensor& patch_grads, const DeformSums& sums) {
    with_wide_type(patch_grads, [&]<class T>(T) {
      const T* grads = reading<T>(patch_grads);
      fold_into_offsets(batch, grads, writing<T>(sums.offset), writing<T>(sums.mask));
      fold_into_image(batch, grads, writing<T>(sums.image));
    });
  }
};

}  // namespace

STABLE_TORCH_LIBRARY_IMPL(backport_ops, CPU, library) { register_deform_conv2d<Cpu>(library); }

}  // namespace backport_ops
