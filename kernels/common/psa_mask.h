// The attention masks of PSANet (Zhao et al., 2018). Each pixel predicts a window of weights
// centred on itself. The op lays these out as a matrix of pixel against pixel.
#pragma once

#include "common/checks.h"
#include "common/scalar.h"

namespace backport_ops {

struct PsaShape {
  int64_t images, height, width, mask_height, mask_width;
  bool distribute;

  HOST_DEVICE int64_t pixels() const { return height * width; }
  HOST_DEVICE int64_t half_height() const { return (mask_height - 1) / 2; }
  HOST_DEVICE int64_t half_width() const { return (mask_width - 1) / 2; }

  // Where the weight that pixel (y, x) gives pixel (to_y, to_x) is in the input, or -1 if the
  // window does not reach that far.
  HOST_DEVICE int64_t window_index(int64_t image, int64_t y, int64_t x, int64_t to_y,
                                   int64_t to_x) const {
    const int64_t row = to_y - y + half_height(), column = to_x - x + half_width();
    if (row < 0 || row >= mask_height || column < 0 || column >= mask_width) return -1;
    return ((image * mask_height + row) * mask_width + column) * pixels() + y * width + x;
  }

  // Where that weight is in the output. Collecting and distributing are each other's transpose.
  HOST_DEVICE int64_t matrix_index(int64_t image, int64_t y, int64_t x, int64_t to_y,
                                   int64_t to_x) const {
    const int64_t own = y * width + x, other = to_y * width + to_x;
    return (image * pixels() + (distribute ? own : other)) * pixels() + (distribute ? other : own);
  }

  Shape window_shape() const { return {images, mask_height * mask_width, height, width}; }
  Shape matrix_shape() const { return {images, pixels(), height, width}; }
};

// `values` is the input, or in the backward pass the output's gradient.
inline PsaShape check_psa_mask(const Tensor& values, int64_t psa_type, Ints mask_size,
                               bool backward) {
  const char* name = backward ? "grad" : "input";
  const Checks check("psa_mask", name, values);
  check.floats(name, values, Shape(4, kAnySize));
  check.that(psa_type == 0 || psa_type == 1, "psa_type must be 0 (collect) or 1 (distribute), got ",
             psa_type);
  check.settings("mask_size", mask_size, 2, 1);
  const PsaShape psa{values.size(0), values.size(2), values.size(3),
                     mask_size[0],   mask_size[1],   psa_type == 1};
  check.shape(name, values, backward ? psa.matrix_shape() : psa.window_shape());
  return psa;
}

}  // namespace backport_ops
