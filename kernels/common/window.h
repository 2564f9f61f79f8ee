// How a convolution's window moves over an image.
#pragma once

#include "common/checks.h"
#include "common/scalar.h"

namespace backport_ops {

// Patches are unfolded into a matrix of about this many values at a time, whatever the batch.
// A CPU gains from a matrix that stays in its cache, and a GPU from few launches.
constexpr int64_t kUnfoldedOnCpu = 1 << 22, kUnfoldedOnGpu = 1 << 25;

struct WindowAxis {
  int64_t size, kernel, stride, padding, dilation;
  int64_t outputs;

  // The coordinate that tap `tap` of output `output` reads; it may be outside the image.
  HOST_DEVICE int64_t source(int64_t output, int64_t tap) const {
    return output * stride - padding + tap * dilation;
  }
};

// A position counts through the output pixels of all images.
struct Window {
  int64_t images, channels;
  WindowAxis y, x;

  HOST_DEVICE int64_t pixels() const { return y.size * x.size; }
  HOST_DEVICE int64_t taps() const { return y.kernel * x.kernel; }
  HOST_DEVICE int64_t output_pixels() const { return y.outputs * x.outputs; }
  HOST_DEVICE int64_t positions() const { return images * output_pixels(); }
  int64_t positions_at_once(const Tensor& input) const {
    return ceil_div(input.is_cpu() ? kUnfoldedOnCpu : kUnfoldedOnGpu, channels * taps());
  }
  Shape output_shape(int64_t depth) const { return {images, depth, y.outputs, x.outputs}; }
};

inline Window check_window(const Checks& check, const Tensor& input, const Tensor& weight,
                           Ints stride, Ints padding, Ints dilation, int64_t groups) {
  check.floats("input", input, Shape(4, kAnySize));
  check.settings("stride", stride, 2, 1);
  check.settings("padding", padding, 2, 0);
  check.settings("dilation", dilation, 2, 1);
  check.setting("groups", groups, 1);
  const int64_t channels = input.size(1);
  check.that(channels % groups == 0, "input's ", channels, " channels do not divide into ", groups,
             " groups");
  check.alike("weight", weight, {kAnySize, channels / groups, kAnySize, kAnySize});
  check.settings("each size of weight", weight.sizes(), 4, 1);
  check.that(weight.size(0) % groups == 0, "weight's ", weight.size(0),
             " filters do not divide into ", groups, " groups");
  const auto axis = [&](int i) {
    const int64_t size = input.size(2 + i), kernel = weight.size(2 + i);
    const int64_t slack = size + 2 * padding[i] - (kernel - 1) * dilation[i] - 1;
    check.that(slack >= 0, "input of shape ", shape_text(shape_of(input)),
               " is too small, with its padding, for weight of shape ",
               shape_text(shape_of(weight)));
    return WindowAxis{size, kernel, stride[i], padding[i], dilation[i], slack / stride[i] + 1};
  };
  return {input.size(0), channels, axis(0), axis(1)};
}

}  // namespace backport_ops
