#include "common/fused_bias_leakyrelu.h"
#include "cuda/launch.cuh"

namespace backport_ops {
namespace {

template <class T>
Tensor activate(const Tensor& input, const Tensor& bias, int64_t plane, LeakyRelu<Wide<T>> leaky) {
  const Tensor output = empty(input, shape_of(input), input.scalar_type());
  const int64_t channels = input.size(1);
  const T* from = reading<T>(input);
  const Wide<T>* shift = reading<Wide<T>>(bias);
  T* to = writing<T>(output);
  launch_each(output, output.numel(), [=] __device__(int64_t i) {
    const Wide<T> sum = Wide<T>(from[i]) + shift[i / plane % channels];
    to[i] = leaky(sum, sum);
  });
  return output;
}

template <class T>
Tensor apply_slopes(const Tensor& grad, const Tensor& features, LeakyRelu<Wide<T>> leaky) {
  const Tensor output = empty(grad, shape_of(grad), grad.scalar_type());
  const T* from = reading<T>(grad);
  const T* side = reading<T>(features);
  T* to = writing<T>(output);
  launch_each(output, output.numel(),
              [=] __device__(int64_t i) { to[i] = leaky(from[i], side[i]); });
  return output;
}

Tensor forward(const Tensor& input, const Tensor& bias, double negative_slope, double scale) {
  const int64_t plane = check_fused_bias_leakyrelu(input, bias);
  return with_type(input.scalar_type(), [&]<class T>(T) {
    return activate<T>(dense(input), dense(bias, wide_dtype(input)), plane,
                       {Wide<T>(negative_slope), Wide<T>(scale)});
  });
}

Tensor backward(const Tensor& grad, const Tensor& features, double negative_slope, double scale) {
  check_fused_bias_leakyrelu_backward(grad, features);
  return with_type(grad.scalar_type(), [&]<class T>(T) {
    return apply_slopes<T>(dense(grad), dense(features), {Wide<T>(negative_slope), Wide<T>(scale)});
  });
}

}  // namespace

STABLE_TORCH_LIBRARY_IMPL(backport_ops, CUDA, library) {
  library.impl("fused_bias_leakyrelu", TORCH_BOX(&forward));
  library.impl("fused_bias_leakyrelu_backward", TORCH_BOX(&backward));
}

}  // namespace backport_ops
