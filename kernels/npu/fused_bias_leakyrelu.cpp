#include "common/fused_bias_leakyrelu.h"

#include "npu/cann.h"

namespace backport_ops {
namespace {

Tensor forward(const Tensor& input, const Tensor& bias, double negative_slope, double scale) {
  check_fused_bias_leakyrelu(input, bias);
  const c10::DeviceGuard guard(input.device());
  const Tensor output = empty(input, shape_of(input), Dtype::Float);
  if (output.numel() > 0) {
    // The operator adds element by element, and knows nothing of channels.
    Shape along_channels(input.dim(), 1);
    along_channels[1] = input.size(1);
    CannCall("FusedBiasLeakyRelu")
        .input("x", as_float(input))
        .input("bias", as_float(bias.reshape(along_channels).expand_as(input)))
        .output("y", output)
        .attribute("negative_slope", static_cast<float>(negative_slope))
        .attribute("scale", static_cast<float>(scale))
        .run();
  }
  return dense(output, input.scalar_type());
}

Tensor backward(const Tensor& grad, const Tensor& features, double negative_slope, double scale) {
  check_fused_bias_leakyrelu_backward(grad, features);
  const c10::DeviceGuard guard(grad.device());
  const Tensor output = empty(grad, shape_of(grad), Dtype::Float);
  if (output.numel() > 0) {
    CannCall("FusedBiasLeakyReluGrad")
        .input("y_grad", as_float(grad))
        .input("features", as_float(features))
        .output("x_grad", output)
        .attribute("negative_slope", static_cast<float>(negative_slope))
        .attribute("scale", static_cast<float>(scale))
        .run();
  }
  return dense(output, grad.scalar_type());
}

}  // namespace

TORCH_LIBRARY_IMPL(backport_ops, PrivateUse1, library) {
  library.impl("fused_bias_leakyrelu", &forward);
  library.impl("fused_bias_leakyrelu_backward", &backward);
}

}  // namespace backport_ops
