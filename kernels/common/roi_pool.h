// RoI max pooling: the pixels of a bin, and which of them wins.
#pragma once

#include "common/regions.h"

namespace backport_ops {

struct Span {
  int64_t begin, end;
};

// Edges are found in double for every dtype, so that all dtypes and devices pool the same pixels.
struct RoiLayout {
  Pooling pooling;
  const double* rois;
  double spatial_scale;

  HOST_DEVICE int64_t image(int64_t region) const { return static_cast<int64_t>(rois[region * 5]); }

  HOST_DEVICE Span rows(int64_t region, int64_t row) const {
    return span(rois[region * 5 + 2], rois[region * 5 + 4], row, pooling.rows, pooling.height);
  }

  HOST_DEVICE Span columns(int64_t region, int64_t column) const {
    return span(rois[region * 5 + 1], rois[region * 5 + 3], column, pooling.columns, pooling.width);
  }

  // `last` is the last pixel inside the region, not the first one beyond it.
  HOST_DEVICE Span span(double first, double last, int64_t bin, int64_t bins, int64_t size) const {
    const double start = first * spatial_scale, extent = (last + 1) * spatial_scale - start;
    if (!(extent > 0)) return {0, 0};
    return {clip(std::floor(start + extent * bin / bins), size),
            clip(std::ceil(start + extent * (bin + 1) / bins), size)};
  }

  static HOST_DEVICE int64_t clip(double edge, int64_t size) {
    return static_cast<int64_t>(smaller(larger(edge, 0.0), static_cast<double>(size)));
  }
};

// The first of equal values wins, and the first NaN beats every number.
template <class T>
HOST_DEVICE bool beats(T value, T best) {
  return !(value <= best) & (best == best);
}

template <class T>
struct Winner {
  T value;
  int32_t pixel;
};

template <class T>
HOST_DEVICE Winner<Wide<T>> find_winner(const T* plane, int64_t width, Span rows, Span columns) {
  if (rows.begin >= rows.end || columns.begin >= columns.end) return {0, kNoPixel};
  int64_t winner = rows.begin * width + columns.begin;
  Wide<T> best = plane[winner];
  for (int64_t y = rows.begin; y < rows.end; ++y) {
    for (int64_t pixel = y * width + columns.begin; pixel < y * width + columns.end; ++pixel) {
      const Wide<T> value = plane[pixel];
      const bool wins = beats(value, best);
      best = wins ? value : best;
      winner = wins ? pixel : winner;
    }
  }
  return {best, static_cast<int32_t>(winner)};
}

inline Pooling check_roi_pool(const Tensor& input, const Tensor& rois, Ints output_size) {
  const Checks check("roi_pool", "input", input);
  check.floats("input", input, Shape(4, kAnySize));
  const Pooling pooling = check_regions(check, input.sizes(), "rois", rois, 5, output_size);
  check.that(pooling.pixels() <= INT32_MAX, "an image has ", pooling.pixels(),
             " pixels, above the limit of ", INT32_MAX);
  return pooling;
}

inline Pooling check_roi_pool_backward(const Tensor& grad, const Tensor& rois, const Tensor& argmax,
                                       Ints input_shape) {
  const Checks check("roi_pool_backward", "grad", grad);
  check.floats("grad", grad, Shape(4, kAnySize));
  const Shape output_size{grad.size(2), grad.size(3)};
  const Pooling pooling = check_regions(check, input_shape, "rois", rois, 5, output_size);
  check.shape("grad", grad, pooling.output_shape());
  check.typed("argmax", argmax, pooling.output_shape(), Dtype::Int);
  return pooling;
}

}  // namespace backport_ops
