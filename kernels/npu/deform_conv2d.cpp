// DeformableOffsets and its gradient take a private memory format, so they are reached through
// torch_npu's npu_deformable_conv2d and npu_deformable_conv2dbk, which see to that.
#include "common/deform_conv2d.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/stack.h>

#include "npu/cann.h"

namespace backport_ops {
namespace {

// Calls a wrapper with its tensors, followed by the settings that both wrappers take.
std::vector<Tensor> call_wrapper(const char* name, torch::jit::Stack stack,
                                 const DeformShape& shape) {
  const WindowAxis &y = shape.y, &x = shape.x;
  torch::jit::push(stack, Shape{y.kernel, x.kernel}, Shape{1, 1, y.stride, x.stride},
                   Shape{y.padding, y.padding, x.padding, x.padding},
                   Shape{1, 1, y.dilation, x.dilation}, shape.groups, shape.deform_groups,
                   /*modulated=*/true);
  c10::Dispatcher::singleton().findSchemaOrThrow(name, "").callBoxed(stack);
  std::vector<Tensor> results;
  for (const c10::IValue& value : stack) results.push_back(value.toTensor());
  return results;
}

// Ours interleave y and x. CANN wants every x, then every y, then the mask.
Tensor cann_offsets(const Tensor& offset, const OptionalTensor& mask) {
  const Tensor pairs = as_float(offset).unflatten(1, {-1, 2});
  const Tensor y = pairs.select(2, 0), x = pairs.select(2, 1);
  return at::cat({x, y, mask ? as_float(*mask) : x.new_ones(x.sizes())}, 1);
}

// The output, and the sampled patches that the backward wrapper wants.
std::vector<Tensor> convolve(const Tensor& input, const Tensor& weight, const Tensor& offsets,
                             const DeformShape& shape) {
  return call_wrapper("npu::npu_deformable_conv2d",
                      {input, weight, offsets, /*bias=*/c10::IValue()}, shape);
}

struct Npu {
  static Tensor forward(const Tensor& input, const Tensor& offset, const OptionalTensor& mask,
                        const Tensor& weight, const DeformSettings& settings) {
    const DeformShape shape = check_deform_conv2d(input, offset, mask, weight, settings);
    const c10::DeviceGuard guard(input.device());
    if (input.numel() == 0) return input.new_zeros(shape.output_shape(weight.size(0)));
    const auto results =
        convolve(as_float(input), as_float(weight), cann_offsets(offset, mask), shape);
    return dense(results[0], input.scalar_type());
  }

  static DeformGradients backward(const Tensor& grad, const Tensor& input, const Tensor& offset,
                                  const OptionalTensor& mask, const Tensor& weight,
                                  const DeformSettings& settings) {
    const DeformShape shape = check_deform_conv2d(input, offset, mask, weight, settings, grad);
    const c10::DeviceGuard guard(input.device());
    if (input.numel() == 0) {
      return {input.new_zeros(input.sizes()), input.new_zeros(offset.sizes()),
              input.new_zeros(mask ? shape_of(*mask) : Shape{0}), input.new_zeros(weight.sizes())};
    }
    const Tensor image = as_float(input), filters = as_float(weight);
    const Tensor offsets = cann_offsets(offset, mask);
    const Tensor patches = convolve(image, filters, offsets, shape)[1];
    // Gradients of input, weight, offsets and bias.
    const auto grads = call_wrapper("npu::npu_deformable_conv2dbk",
                                    {image, as_float(grad), patches, filters, offsets}, shape);
    const auto x_y_mask = grads[2].chunk(3, 1);
    const Tensor grad_offset = at::stack({x_y_mask[1], x_y_mask[0]}, 2).flatten(1, 2);
    const Dtype dtype = input.scalar_type();
    return {dense(grads[0], dtype), dense(grad_offset, dtype), dense(x_y_mask[2], dtype),
            dense(grads[1], dtype)};
  }
};

}  // namespace

TORCH_LIBRARY_IMPL(backport_ops, PrivateUse1, library) {
  library.impl("deform_conv2d", &DeformOps<Npu>::plain);
  library.impl("deform_conv2d_backward", &DeformOps<Npu>::plain_backward);
  library.impl("modulated_deform_conv2d", &DeformOps<Npu>::modulated);
  library.impl("modulated_deform_conv2d_backward", &DeformOps<Npu>::modulated_backward);
}

}  // namespace backport_ops
