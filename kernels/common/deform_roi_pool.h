// Deformable RoI pooling (Dai et al., 2017): RoIAlign whose bins are each moved by an offset, in
// units of gamma times the region's size.
#pragma once

#include "common/regions.h"

namespace backport_ops {

template <class T>
struct DeformLayout {
  Pooling pooling;
  const T* rois;
  const T* offsets;  // (regions, 2, rows, columns), x before y; may be null
  T spatial_scale, gamma;
  int sampling_ratio;

  HOST_DEVICE int64_t image(int64_t region) const { return static_cast<int64_t>(rois[region * 5]); }

  // Axis 0 is x and axis 1 is y. Pixel centres are at whole numbers, hence the half.
  HOST_DEVICE T start(int64_t region, int axis) const {
    return rois[region * 5 + 1 + axis] * spatial_scale - T(0.5);
  }

  HOST_DEVICE T extent(int64_t region, int axis) const {
    return (rois[region * 5 + 3 + axis] * spatial_scale - T(0.5)) - start(region, axis);
  }

  // The pixels that a bin moves for an offset of one.
  HOST_DEVICE T reach(int64_t region, int axis) const { return gamma * extent(region, axis); }

  HOST_DEVICE int64_t offset_index(int64_t region, int64_t bin, int axis) const {
    return (region * 2 + axis) * pooling.bins() + bin;
  }

  HOST_DEVICE T moved_start(int64_t region, int64_t bin, int axis) const {
    if (!offsets) return start(region, axis);
    return start(region, axis) + reach(region, axis) * offsets[offset_index(region, bin, axis)];
  }

  HOST_DEVICE Bin<T> bin(int64_t region, int64_t index) const {
    const T height = extent(region, 1) / T(pooling.rows);
    const T width = extent(region, 0) / T(pooling.columns);
    return {moved_start(region, index, 1) + T(index / pooling.columns) * height,
            moved_start(region, index, 0) + T(index % pooling.columns) * width, height, width,
            sampling_ratio};
  }
};

// The checked arguments of either pass, with coordinates in the dtype of the arithmetic.
struct DeformRoiPool {
  Pooling pooling;
  Tensor rois;
  OptionalTensor offset;
  double spatial_scale, gamma;
  int sampling_ratio;

  template <class T>
  DeformLayout<T> layout() const {
    return {pooling,          reading<T>(rois), reading<T>(offset),
            T(spatial_scale), T(gamma),         sampling_ratio};
  }

  Shape offset_shape() const { return {pooling.regions, 2, pooling.rows, pooling.columns}; }
};

inline DeformRoiPool check_deform_roi_pool(const Tensor& input, const Tensor& rois,
                                           const OptionalTensor& offset, Ints output_size,
                                           double spatial_scale, int64_t sampling_ratio,
                                           double gamma, const OptionalTensor& grad = {}) {
  const Checks check("deform_roi_pool", "input", input);
  check.floats("input", input, Shape(4, kAnySize));
  const Pooling pooling = check_regions(check, input.sizes(), "rois", rois, 5, output_size);
  const Dtype wide = wide_dtype(input);
  DeformRoiPool call{pooling, dense(to_host(rois), wide),
                     {},      spatial_scale,
                     gamma,   check_sampling_ratio(check, sampling_ratio)};
  with_wide_type(input, [&]<class T>(T) { check_bin_sizes(check, "rois", call.layout<T>()); });
  if (offset) check.floats("offset", *offset, call.offset_shape());
  if (grad) check.alike("grad", *grad, pooling.output_shape());
  call.rois = dense(rois, wide);
  call.offset = dense(offset, wide);
  return call;
}

}  // namespace backport_ops
