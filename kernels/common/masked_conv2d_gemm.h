// Masked convolution as matrix products over the chosen positions, for CPU and CUDA. A backend
// supplies
//   storage(input)                           the dtype that it multiplies in,
//   unfold(window, positions, image)         which gives (1, channels * taps, positions), and
//   fold(window, positions, patches, sums)   which adds such a matrix to a float or double image.
#pragma once

#include "common/aten.h"
#include "common/masked_conv2d.h"

namespace backport_ops {

template <class Backend>
class MaskedGemm {
 public:
  static Tensor forward(const Tensor& features, const Tensor& mask, const Tensor& weight,
                        const OptionalTensor& bias, Ints padding, Ints stride) {
    const Window window = check_masked_conv2d(features, mask, weight, bias, padding, stride);
    const Dtype stored = Backend::storage(features);
    const int64_t depth = weight.size(0);
    const Tensor image = dense(features, stored);
    const Tensor filters = aten::reshape(dense(weight, stored), {1, depth, -1});
    const Tensor output = zeros(features, window.output_shape(depth), wide_dtype(features));
    each_batch(window, mask, [&](const Tensor& positions) {
      Tensor values = aten::bmm(filters, Backend::unfold(window, positions, image));
      if (bias) values = aten::add(values, aten::reshape(*bias, {1, depth, 1}));
      Backend::fold(over_output(window, depth), positions, dense(values), output);
    });
    return dense(output, features.scalar_type());
  }

  static std::tuple<Tensor, Tensor> backward(const Tensor& grad, const Tensor& features,
                                             const Tensor& mask, const Tensor& weight, Ints padding,
                                             Ints stride) {
    const Window window = check_masked_conv2d(features, mask, weight, {}, padding, stride, grad);
    const Dtype stored = Backend::storage(features), dtype = features.scalar_type();
    const int64_t depth = weight.size(0);
    const Tensor image = dense(features, stored), grads = dense(grad, stored);
    const Tensor filters = aten::reshape(dense(weight, stored), {1, depth, -1});
    const Tensor image_sums = zeros(features, shape_of(features), wide_dtype(features));
    Tensor filter_sums = zeros(features, shape_of(filters), wide_dtype(features));
    each_batch(window, mask, [&](const Tensor& positions) {
      const Tensor part = Backend::unfold(over_output(window, depth), positions, grads);
      const Tensor patches = Backend::unfold(window, positions, image);
      filter_sums = aten::add(filter_sums, aten::bmm(part, aten::transpose(patches, 1, 2)));
      const Tensor patch_grads = dense(aten::bmm(aten::transpose(filters, 1, 2), part));
      Backend::fold(window, positions, patch_grads, image_sums);
    });
    return {dense(image_sums, dtype), dense(aten::reshape(filter_sums, shape_of(weight)), dtype)};
  }

 private:
  // A one-pixel window on the output, so that unfolding and folding also read and write that.
  static Window over_output(const Window& window, int64_t depth) {
    const auto single = [](int64_t size) { return WindowAxis{size, 1, 1, 0, 1, size}; };
    return {window.images, depth, single(window.y.outputs), single(window.x.outputs)};
  }

  template <class Use>
  static void each_batch(const Window& window, const Tensor& mask, Use use) {
    Tensor chosen = dense(aten::call<1>("aten::nonzero", "", torch::stable::flatten(mask))[0]);
    const int64_t count = chosen.size(0), most = window.positions_at_once(mask);
    for (int64_t first = 0; first < count; first += most) {
      use(aten::narrow(chosen, 0, first, smaller(most, count - first)));
    }
  }
};

template <class Backend>
void register_masked_conv2d(torch::stable::detail::StableLibrary& library) {
  library.impl("masked_conv2d", TORCH_BOX(&MaskedGemm<Backend>::forward));
  library.impl("masked_conv2d_backward", TORCH_BOX(&MaskedGemm<Backend>::backward));
}

}  // namespace backport_ops
