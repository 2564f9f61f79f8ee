// scale * leaky_relu(input + bias), with a bias for each channel, as StyleGAN2 uses it.
#pragma once

#include "common/checks.h"
#include "common/scalar.h"

namespace backport_ops {

template <class T>
struct LeakyRelu {
  T negative_slope, scale;

  // `value` times the slope on the side of zero that `side` is on. That is the function for
  // `value == side`, and its backward pass for a gradient as `value`.
  HOST_DEVICE T operator()(T value, T side) const {
    return value * (side > 0 ? T(1) : negative_slope) * scale;
  }
};

// Returns how many consecutive values share a channel.
inline int64_t check_fused_bias_leakyrelu(const Tensor& input, const Tensor& bias) {
  const Checks check("fused_bias_leakyrelu", "input", input);
  const Shape shape = shape_of(input);
  check.that(shape.size() >= 2, "input must have shape (N, C, ...), got ", shape_text(shape));
  check.floats("input", input, shape);
  check.floats("bias", bias, {shape[1]});
  return input.numel() / larger<int64_t>(shape[0] * shape[1], 1);
}

inline void check_fused_bias_leakyrelu_backward(const Tensor& grad, const Tensor& features) {
  const Checks check("fused_bias_leakyrelu_backward", "grad", grad);
  check.floats("grad", grad, shape_of(grad));
  check.alike("features", features, shape_of(grad));
}

}  // namespace backport_ops
