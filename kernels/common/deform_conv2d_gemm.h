// Deformable convolution as matrix products, for CPU and CUDA. A backend supplies
//   storage(input)                  the dtype that it multiplies in,
//   unfold(batch, patches)          which samples the patches, and
//   fold(batch, patch_grads, sums)  which sends their gradients to input, offset and mask.
#pragma once

#include "common/aten.h"
#include "common/deform_conv2d.h"

namespace backport_ops {

// Positions [first, first + rows) of a convolution. The image is channels last.
struct DeformBatch {
  DeformShape shape;
  Tensor image, offset;
  OptionalTensor mask;
  int64_t first = 0, rows = 0;
};

// The image's gradient is channels last, and in the dtype of the arithmetic.
struct DeformSums {
  Tensor image, offset, mask;
};

template <class Backend>
class DeformGemm {
 public:
  static Tensor forward(const Tensor& input, const Tensor& offset, const OptionalTensor& mask,
                        const Tensor& weight, const DeformSettings& settings) {
    const DeformShape shape = check_deform_conv2d(input, offset, mask, weight, settings);
    const Tensor filters = filter_matrix(shape, weight);
    Tensor output =
        empty(input, {shape.groups, filters.size(1), shape.positions()}, filters.scalar_type());
    each_batch(shape, input, offset, mask, [&](const DeformBatch& batch, const Tensor& patches) {
      Tensor part = aten::narrow(output, 2, batch.first, batch.rows);
      torch::stable::copy_(part, aten::bmm(filters, aten::transpose(patches, 1, 2)));
    });
    const Shape by_filter{weight.size(0), shape.images, shape.y.outputs, shape.x.outputs};
    return dense(aten::transpose(aten::reshape(output, by_filter), 0, 1), input.scalar_type());
  }

  static DeformGradients backward(const Tensor& grad, const Tensor& input, const Tensor& offset,
                                  const OptionalTensor& mask, const Tensor& weight,
                                  const DeformSettings& settings) {
    const DeformShape shape = check_deform_conv2d(input, offset, mask, weight, settings, grad);
    const Dtype dtype = input.scalar_type(), stored = Backend::storage(input);
    const Tensor filters = filter_matrix(shape, weight);
    Tensor grads = aten::reshape(dense(aten::transpose(grad, 0, 1), stored),
                                 {shape.groups, filters.size(1), shape.positions()});
    const DeformSums sums{
        zeros(input, {shape.images, shape.y.size, shape.x.size, shape.channels}, wide_dtype(input)),
        empty(input, shape_of(offset), stored),
        empty(input, mask ? shape_of(*mask) : Shape{0}, stored)};
    Tensor filter_sums = zeros(input, shape_of(filters), wide_dtype(input));
    each_batch(shape, input, offset, mask, [&](const DeformBatch& batch, const Tensor& patches) {
      const Tensor part = aten::narrow(grads, 2, batch.first, batch.rows);
      filter_sums = aten::add(filter_sums, aten::bmm(part, patches));
      Backend::fold(batch, dense(aten::bmm(aten::transpose(part, 1, 2), filters)), sums);
    });
    const Shape by_tap{weight.size(0), shape.y.kernel, shape.x.kernel, shape.group_channels()};
    return {aten::channels_first(sums.image, dtype), dense(sums.offset, dtype),
            dense(sums.mask, dtype),
            aten::channels_first(aten::reshape(filter_sums, by_tap), dtype)};
  }

 private:
  // (groups, filters of a group, taps * group_channels), in the order of the patches.
  static Tensor filter_matrix(const DeformShape& shape, const Tensor& weight) {
    return aten::reshape(aten::channels_last(weight, Backend::storage(weight)),
                         {shape.groups, -1, shape.taps() * shape.group_channels()});
  }

  template <class Use>
  static void each_batch(const DeformShape& shape, const Tensor& input, const Tensor& offset,
                         const OptionalTensor& mask, Use use) {
    const Dtype stored = Backend::storage(input);
    DeformBatch batch{shape, aten::channels_last(input, stored), dense(offset, stored),
                      dense(mask, stored)};
    const int64_t most = smaller(shape.positions_at_once(input), shape.positions());
    const int64_t patch_size = shape.taps() * shape.channels;
    Tensor buffer = empty(input, {most * patch_size}, stored);
    for (; batch.first < shape.positions(); batch.first += most) {
      batch.rows = smaller(most, shape.positions() - batch.first);
      const Tensor patches = aten::reshape(aten::narrow(buffer, 0, 0, batch.rows * patch_size),
                                           {shape.groups, batch.rows, -1});
      Backend::unfold(batch, patches);
      use(batch, patches);
    }
  }
};

template <class Backend>
void register_deform_conv2d(torch::stable::detail::StableLibrary& library) {
  using Ops = DeformOps<DeformGemm<Backend>>;
  library.impl("deform_conv2d", TORCH_BOX(&Ops::plain));
  library.impl("deform_conv2d_backward", TORCH_BOX(&Ops::plain_backward));
  library.impl("modulated_deform_conv2d", TORCH_BOX(&Ops::modulated));
  library.impl("modulated_deform_conv2d_backward", TORCH_BOX(&Ops::modulated_backward));
}

}  // namespace backport_ops
