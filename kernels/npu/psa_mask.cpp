#include "common/psa_mask.h"

#include "npu/cann.h"

namespace backport_ops {
namespace {

template <bool backward>
Tensor psa_mask(const Tensor& values, int64_t psa_type, Ints mask_size) {
  const PsaShape psa = check_psa_mask(values, psa_type, mask_size, backward);
  const c10::DeviceGuard guard(values.device());
  const Shape shape = backward ? psa.window_shape() : psa.matrix_shape();
  const Tensor output = zeros(values, shape, Dtype::Float);
  if (output.numel() > 0) {
    CannCall(backward ? "PSAMaskGrad" : "PSAMask")
        .input(backward ? "y_grad" : "x", as_float(values))
        .output(backward ? "x_grad" : "y", output)
        .attribute("psa_type", psa_type)
        .attribute("num", psa.images)
        .attribute("h_feature", psa.height)
        .attribute("w_feature", psa.width)
        .attribute("h_mask", psa.mask_height)
        .attribute("w_mask", psa.mask_width)
        .attribute("half_h_mask", psa.half_height())
        .attribute("half_w_mask", psa.half_width())
        .run();
  }
  return dense(output, values.scalar_type());
}

}  // namespace

TORCH_LIBRARY_IMPL(backport_ops, PrivateUse1, library) {
  library.impl("psa_mask", &psa_mask<false>);
  library.impl("psa_mask_backward", &psa_mask<true>);
}

}  // namespace backport_ops
