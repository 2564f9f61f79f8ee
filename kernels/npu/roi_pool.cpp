#include "common/roi_pool.h"

#include "npu/cann.h"

namespace backport_ops {
namespace {

// The operators work on whole blocks of channels.
constexpr int64_t kChannelBlock = 16;

Tensor in_whole_blocks(const Tensor& tensor, Dtype dtype) {
  Shape shape = shape_of(tensor);
  shape[1] = ceil_div(shape[1], kChannelBlock) * kChannelBlock;
  const Tensor padded = zeros(tensor, shape, dtype);
  padded.narrow(1, 0, tensor.size(1)).copy_(tensor);
  return padded;
}

void run_pooling(CannCall& call, const Pooling& pooling, float spatial_scale) {
  call.attribute("pooled_h", pooling.rows)
      .attribute("pooled_w", pooling.columns)
      .attribute("spatial_scale_h", spatial_scale)
      .attribute("spatial_scale_w", spatial_scale)
      .attribute("pool_channel", int64_t{1})
      .run();
}

std::tuple<Tensor, Tensor> forward(const Tensor& input, const Tensor& rois, Ints output_size,
                                   double spatial_scale) {
  const Pooling pooling = check_roi_pool(input, rois, output_size);
  const c10::DeviceGuard guard(input.device());
  const Tensor padded = in_whole_blocks(input, Dtype::Float);
  const Shape shape{pooling.regions, padded.size(1), pooling.rows, pooling.columns};
  const Tensor output = empty(input, shape, Dtype::Float), argmax = empty(input, shape, Dtype::Int);
  if (output.numel() > 0) {
    run_pooling(CannCall("RoiPoolingWithArgMax")
                    .input("x", padded)
                    .input("rois", as_float(rois))
                    .input("roi_actual_num", std::nullopt)
                    .output("y", output)
                    .output("argmax", argmax),
                pooling, spatial_scale);
  }
  return {dense(output.narrow(1, 0, pooling.channels), input.scalar_type()),
          dense(argmax.narrow(1, 0, pooling.channels))};
}

// Unlike the forward operator, this one takes and gives channels last.
Tensor backward(const Tensor& grad, const Tensor& rois, const Tensor& argmax, Ints input_shape,
                double spatial_scale) {
  const Pooling pooling = check_roi_pool_backward(grad, rois, argmax, input_shape);
  const c10::DeviceGuard guard(grad.device());
  const Tensor incoming = dense(in_whole_blocks(grad, Dtype::Float).permute({0, 2, 3, 1}));
  const Tensor winners = dense(in_whole_blocks(argmax, Dtype::Int).permute({0, 2, 3, 1}));
  const Shape shape{pooling.images, pooling.height, pooling.width, incoming.size(3)};
  const Tensor sums = zeros(grad, shape, Dtype::Float);
  if (grad.numel() > 0) {
    run_pooling(CannCall("RoiPoolingGradWithArgMax")
                    .input("grad", incoming)
                    .input("x", sums.new_ones(shape))
                    .input("rois", as_float(rois))
                    .input("roi_actual_num", std::nullopt)
                    .input("argmax", winners)
                    .output("y", sums),
                pooling, spatial_scale);
  }
  return dense(sums.permute({0, 3, 1, 2}).narrow(1, 0, pooling.channels), grad.scalar_type());
}

}  // namespace

TORCH_LIBRARY_IMPL(backport_ops, PrivateUse1, library) {
  library.impl("roi_pool", &forward);
  library.impl("roi_pool_backward", &backward);
}

}  // namespace backport_ops
