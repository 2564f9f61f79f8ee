// Deformable convolution (Dai et al., 2017) and its modulated form (Zhu et al., 2019): each tap of
// the window is moved by a learned offset, and may be scaled by a learned mask.
#pragma once

#include "common/bilinear.h"
#include "common/window.h"

namespace backport_ops {

// One tap at one output pixel, for one deformable group.
template <class T>
struct Site {
  int64_t image;
  int64_t y_index, x_index, mask_index;  // into the offsets, and into the mask
  T mask;
  Taps<T> taps;
};

struct DeformShape : Window {
  int64_t groups, deform_groups;

  HOST_DEVICE int64_t group_channels() const { return channels / groups; }
  HOST_DEVICE int64_t deform_channels() const { return channels / deform_groups; }

  // Offsets are (N, deform_groups, taps, 2, H, W) with y first. `masks` may be null.
  template <class T>
  HOST_DEVICE Site<Wide<T>> site(const T* offsets, const T* masks, int64_t position, int64_t tap,
                                 int64_t deform_group) const {
    using W = Wide<T>;
    const int64_t area = output_pixels(), image = position / area, pixel = position % area;
    const int64_t plane = (image * deform_groups + deform_group) * taps() + tap;
    const int64_t y_index = plane * 2 * area + pixel, mask_index = plane * area + pixel;
    const W at_y = W(y.source(pixel / x.outputs, tap / x.kernel)) + W(offsets[y_index]);
    const W at_x = W(x.source(pixel % x.outputs, tap % x.kernel)) + W(offsets[y_index + area]);
    return {image,
            y_index,
            y_index + area,
            mask_index,
            masks ? W(masks[mask_index]) : W(1),
            Taps<W>(between_zeros(at_y, y.size), between_zeros(at_x, x.size), x.size)};
  }

  // The patches of `rows` positions are unfolded as (groups, rows, taps, group_channels).
  HOST_DEVICE int64_t patch_index(int64_t rows, int64_t row, int64_t tap, int64_t channel) const {
    // A GPU takes longer to divide than to sample, and most channels are in the first group.
    const int64_t size = group_channels(), group = channel < size ? 0 : channel / size;
    return ((group * rows + row) * taps() + tap) * size + channel - group * size;
  }
};

struct DeformSettings {
  Ints stride, padding, dilation;
  int64_t groups, deform_groups;
};

inline DeformShape check_deform_conv2d(const Tensor& input, const Tensor& offset,
                                       const OptionalTensor& mask, const Tensor& weight,
                                       const DeformSettings& settings,
                                       const OptionalTensor& grad = {}) {
  const Checks check(mask ? "modulated_deform_conv2d" : "deform_conv2d", "input", input);
  const Window window = check_window(check, input, weight, settings.stride, settings.padding,
                                     settings.dilation, settings.groups);
  check.setting("deform_groups", settings.deform_groups, 1);
  check.that(window.channels % settings.deform_groups == 0, "input's ", window.channels,
             " channels do not divide into ", settings.deform_groups, " deform_groups");
  const int64_t sites = settings.deform_groups * window.taps();
  check.alike("offset", offset, window.output_shape(2 * sites));
  if (mask) check.alike("mask", *mask, window.output_shape(sites));
  if (grad) check.alike("grad", *grad, window.output_shape(weight.size(0)));
  return {window, settings.groups, settings.deform_groups};
}

// Of input, offset, mask and weight. Without a mask, its gradient is empty.
using DeformGradients = std::tuple<Tensor, Tensor, Tensor, Tensor>;

// The four ops, in terms of an implementation's `forward` and `backward`, whose mask is optional.
template <class Convolution>
struct DeformOps {
  static Tensor plain(const Tensor& input, const Tensor& offset, const Tensor& weight, Ints stride,
                      Ints padding, Ints dilation, int64_t groups, int64_t deform_groups) {
    return Convolution::forward(input, offset, std::nullopt, weight,
                                {stride, padding, dilation, groups, deform_groups});
  }

  static Tensor modulated(const Tensor& input, const Tensor& offset, const Tensor& mask,
                          const Tensor& weight, Ints stride, Ints padding, Ints dilation,
                          int64_t groups, int64_t deform_groups) {
    return Convolution::forward(input, offset, mask, weight,
                                {stride, padding, dilation, groups, deform_groups});
  }

  static std::tuple<Tensor, Tensor, Tensor> plain_backward(const Tensor& grad, const Tensor& input,
                                                           const Tensor& offset,
                                                           const Tensor& weight, Ints stride,
                                                           Ints padding, Ints dilation,
                                                           int64_t groups, int64_t deform_groups) {
    const DeformGradients all =
        Convolution::backward(grad, input, offset, std::nullopt, weight,
                              {stride, padding, dilation, groups, deform_groups});
    return {std::get<0>(all), std::get<1>(all), std::get<3>(all)};
  }

  static DeformGradients modulated_backward(const Tensor& grad, const Tensor& input,
                                            const Tensor& offset, const Tensor& mask,
                                            const Tensor& weight, Ints stride, Ints padding,
                                            Ints dilation, int64_t groups, int64_t deform_groups) {
    return Convolution::backward(grad, input, offset, mask, weight,
                                 {stride, padding, dilation, groups, deform_groups});
  }
};

}  // namespace backport_ops
