// BezierAlign (Liu et al., 2020): RoIAlign over the band between two cubic Bezier curves.
#pragma once

#include "common/regions.h"

namespace backport_ops {

// An image's index, then eight (x, y) control points that run clockwise: the top curve from the
// left, and the bottom curve from the right.
constexpr int64_t kBezierValues = 17;

template <class T>
struct BezierLayout {
  Pooling pooling;
  const T* beziers;
  T spatial_scale;
  int sampling_ratio;
  bool aligned;

  HOST_DEVICE int64_t image(int64_t region) const {
    return static_cast<int64_t>(beziers[region * kBezierValues]);
  }

  // Axis 0 is x and axis 1 is y.
  HOST_DEVICE T point(int64_t region, int index, int axis) const {
    return beziers[region * kBezierValues + 1 + index * 2 + axis] * spatial_scale;
  }

  HOST_DEVICE T centre(int64_t region, T along, T down, int axis) const {
    const T rest = 1 - along;
    const T basis[] = {rest * rest * rest, 3 * along * rest * rest, 3 * along * along * rest,
                       along * along * along};
    T top = 0, bottom = 0;
    for (int i = 0; i < 4; ++i) {
      top += basis[i] * point(region, i, axis);
      bottom += basis[i] * point(region, 7 - i, axis);
    }
    return top * (1 - down) + bottom * down - T(aligned ? 0.5 : 0);
  }

  // How far the curves' ends are apart. As in the paper's implementation this also gives the
  // height, which is therefore zero for level text.
  HOST_DEVICE T extent(int64_t region, int axis) const {
    const T span = larger(std::abs(point(region, 0, axis) - point(region, 3, axis)),
                          std::abs(point(region, 7, axis) - point(region, 4, axis)));
    return aligned ? span : larger(span, T(1));
  }

  HOST_DEVICE Bin<T> bin(int64_t region, int64_t index) const {
    const T along = T(index % pooling.columns) / T(pooling.columns);
    const T down = T(index / pooling.columns) / T(pooling.rows);
    const T height = extent(region, 1) / T(pooling.rows);
    const T width = extent(region, 0) / T(pooling.columns);
    return {centre(region, along, down, 1) - height / 2, centre(region, along, down, 0) - width / 2,
            height, width, sampling_ratio};
  }
};

// The checked arguments of either pass, with coordinates in the dtype of the arithmetic.
struct BezierAlign {
  Pooling pooling;
  Tensor beziers, host_beziers;
  double spatial_scale;
  int sampling_ratio;
  bool aligned;

  template <class T>
  BezierLayout<T> layout(bool on_host = false) const {
    return {pooling, reading<T>(on_host ? host_beziers : beziers), T(spatial_scale), sampling_ratio,
            aligned};
  }
};

// `values` is the input in the forward pass, and the output's gradient in the backward pass.
inline BezierAlign check_bezier_align(const Tensor& values, const Tensor& beziers, Ints output_size,
                                      double spatial_scale, int64_t sampling_ratio, bool aligned,
                                      std::optional<Ints> input_shape = {}) {
  const char* name = input_shape ? "grad" : "input";
  const Checks check("bezier_align", name, values);
  check.floats(name, values, Shape(4, kAnySize));
  const Pooling pooling = check_regions(check, input_shape.value_or(values.sizes()), "beziers",
                                        beziers, kBezierValues, output_size);
  if (input_shape) check.shape(name, values, pooling.output_shape());
  const Tensor points = dense(beziers, wide_dtype(values));
  const BezierAlign call{
      pooling, points, to_host(points), spatial_scale, check_sampling_ratio(check, sampling_ratio),
      aligned};
  with_wide_type(values, [&]<class T>(T) {
    check_bin_sizes(check, "beziers", call.layout<T>(/*on_host=*/true));
  });
  return call;
}

}  // namespace backport_ops
