// A convolution that is computed only where a mask is set, and is zero elsewhere.
#pragma once

#include "common/window.h"

namespace backport_ops {

// Where channel 0 of what a tap reads at a position is in an (N, C, H, W) image, or -1 in the
// padding.
HOST_DEVICE int64_t source_index(const Window& window, int64_t position, int64_t tap) {
  const int64_t image = position / window.output_pixels(),
                pixel = position % window.output_pixels();
  const int64_t y = window.y.source(pixel / window.x.outputs, tap / window.x.kernel);
  const int64_t x = window.x.source(pixel % window.x.outputs, tap % window.x.kernel);
  if (y < 0 || y >= window.y.size || x < 0 || x >= window.x.size) return -1;
  return image * window.channels * window.pixels() + y * window.x.size + x;
}

inline Window check_masked_conv2d(const Tensor& features, const Tensor& mask, const Tensor& weight,
                                  const OptionalTensor& bias, Ints padding, Ints stride,
                                  const OptionalTensor& grad = {}) {
  const Checks check("masked_conv2d", "input", features);
  const Window window = check_window(check, features, weight, stride, padding, Shape{1, 1}, 1);
  check.typed("mask", mask, {window.images, window.y.outputs, window.x.outputs}, Dtype::Bool);
  if (bias) check.alike("bias", *bias, {weight.size(0)});
  if (grad) check.alike("grad", *grad, window.output_shape(weight.size(0)));
  return window;
}

}  // namespace backport_ops
