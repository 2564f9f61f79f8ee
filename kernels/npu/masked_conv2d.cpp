// CANN has no such operator, so this is a composition of torch ops: a whole convolution, masked.
#include "common/masked_conv2d.h"

#include <ATen/ops/convolution.h>
#include <ATen/ops/convolution_backward.h>

#include "npu/cann.h"

namespace backport_ops {
namespace {

Tensor keep_masked(const Tensor& output, const Tensor& mask) {
  return output.masked_fill(mask.logical_not().unsqueeze(1), 0);
}

Tensor forward(const Tensor& features, const Tensor& mask, const Tensor& weight,
               const OptionalTensor& bias, Ints padding, Ints stride) {
  check_masked_conv2d(features, mask, weight, bias, padding, stride);
  const Tensor output =
      at::convolution(features, weight, bias, stride, padding, /*dilation=*/{1, 1},
                      /*transposed=*/false, /*output_padding=*/{0, 0}, /*groups=*/1);
  return dense(keep_masked(output, mask));
}

std::tuple<Tensor, Tensor> backward(const Tensor& grad, const Tensor& features, const Tensor& mask,
                                    const Tensor& weight, Ints padding, Ints stride) {
  check_masked_conv2d(features, mask, weight, {}, padding, stride, grad);
  const auto grads = at::convolution_backward(
      keep_masked(grad, mask), features, weight, /*bias_sizes=*/std::nullopt, stride, padding,
      /*dilation=*/{1, 1}, /*transposed=*/false, /*output_padding=*/{0, 0}, /*groups=*/1,
      /*output_mask=*/{true, true, false});
  return {dense(std::get<0>(grads)), dense(std::get<1>(grads))};
}

}  // namespace

TORCH_LIBRARY_IMPL(backport_ops, PrivateUse1, library) {
  library.impl("masked_conv2d", &forward);
  library.impl("masked_conv2d_backward", &backward);
}

}  // namespace backport_ops
