#include "common/active_rotated_filter.h"

#include "npu/cann.h"

namespace backport_ops {
namespace {

template <bool backward>
Tensor rotate(const Tensor& values, const Tensor& indices) {
  const FilterShape shape = check_active_rotated_filter(values, indices, backward).shape;
  const c10::DeviceGuard guard(values.device());
  const Tensor output =
      zeros(values, backward ? shape.filter_shape() : shape.rotated_shape(), Dtype::Float);
  if (output.numel() > 0) {
    CannCall(backward ? "ActiveRotatedFilterGrad" : "ActiveRotatedFilter")
        .input(backward ? "y_grad" : "x", as_float(values))
        .input("indices", dense(indices, Dtype::Int))
        .output(backward ? "x_grad" : "y", output)
        .run();
  }
  return dense(output, values.scalar_type());
}

}  // namespace

TORCH_LIBRARY_IMPL(backport_ops, PrivateUse1, library) {
  library.impl("active_rotated_filter", &rotate<false>);
  library.impl("active_rotated_filter_backward", &rotate<true>);
}

}  // namespace backport_ops
