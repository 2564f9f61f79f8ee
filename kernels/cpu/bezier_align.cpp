#include "common/bezier_align.h"

#include "cpu/regions.h"

namespace backport_ops {
namespace {

Tensor forward(const Tensor& input, const Tensor& beziers, Ints output_size, double spatial_scale,
               int64_t sampling_ratio, bool aligned) {
  const BezierAlign call =
      check_bezier_align(input, beziers, output_size, spatial_scale, sampling_ratio, aligned);
  return with_wide_type(input,
                        [&]<class T>(T) { return average_bins<T>(input, call.layout<T>()); });
}

Tensor backward(const Tensor& grad, const Tensor& beziers, Ints input_shape, Ints output_size,
                double spatial_scale, int64_t sampling_ratio, bool aligned) {
  const BezierAlign call = check_bezier_align(grad, beziers, output_size, spatial_scale,
                                              sampling_ratio, aligned, input_shape);
  const Tensor grad_last = aten::channels_last(grad, wide_dtype(grad));
  return with_wide_type(grad, [&]<class T>(T) {
    return spread_bins<T>(grad_last, call.layout<T>(), grad.scalar_type());
  });
}

}  // namespace

STABLE_TORCH_LIBRARY_IMPL(backport_ops, CPU, library) {
  library.impl("bezier_align", TORCH_BOX(&forward));
  library.impl("bezier_align_backward", TORCH_BOX(&backward));
}

}  // namespace backport_ops
