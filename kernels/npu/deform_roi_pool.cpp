#include "common/deform_roi_pool.h"

#include "npu/cann.h"

namespace backport_ops {
namespace {

void run_pooling(CannCall& cann, const DeformRoiPool& call) {
  cann.attribute("output_size", Shape{call.pooling.rows, call.pooling.columns})
      .attribute("spatial_scale", static_cast<float>(call.spatial_scale))
      .attribute("sampling_ratio", int64_t{call.sampling_ratio})
      .attribute("gamma", static_cast<float>(call.gamma))
      .run();
}

Tensor forward(const Tensor& input, const Tensor& rois, const OptionalTensor& offset,
               Ints output_size, double spatial_scale, int64_t sampling_ratio, double gamma) {
  const DeformRoiPool call =
      check_deform_roi_pool(input, rois, offset, output_size, spatial_scale, sampling_ratio, gamma);
  const c10::DeviceGuard guard(input.device());
  const Tensor output = zeros(input, call.pooling.output_shape(), Dtype::Float);
  if (output.numel() > 0) {
    run_pooling(CannCall("DeformableRoiPool")
                    .input("x", as_float(input))
                    .input("rois", call.rois)
                    .input("offset", call.offset)
                    .output("y", output),
                call);
  }
  return dense(output, input.scalar_type());
}

std::tuple<Tensor, Tensor> backward(const Tensor& grad, const Tensor& input, const Tensor& rois,
                                    const OptionalTensor& offset, Ints output_size,
                                    double spatial_scale, int64_t sampling_ratio, double gamma) {
  const DeformRoiPool call = check_deform_roi_pool(input, rois, offset, output_size, spatial_scale,
                                                   sampling_ratio, gamma, grad);
  const c10::DeviceGuard guard(input.device());
  const Tensor grad_input = zeros(input, shape_of(input), Dtype::Float);
  const Tensor grad_offset = zeros(input, call.offset_shape(), Dtype::Float);
  if (grad.numel() > 0) {
    run_pooling(CannCall("DeformableRoiPoolGrad")
                    .input("grad", as_float(grad))
                    .input("x", as_float(input))
                    .input("rois", call.rois)
                    .input("offset", call.offset)
                    .output("grad_x", grad_input)
                    .output("grad_offset", grad_offset),
                call);
  }
  return {dense(grad_input, input.scalar_type()),
          offset ? dense(grad_offset, offset->scalar_type()) : input.new_empty({0})};
}

}  // namespace

TORCH_LIBRARY_IMPL(backport_ops, PrivateUse1, library) {
  library.impl("deform_roi_pool", &forward);
  library.impl("deform_roi_pool_backward", &backward);
}

}  // namespace backport_ops
