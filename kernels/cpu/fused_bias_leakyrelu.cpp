#include "common/fused_bias_leakyrelu.h"

#include "cpu/parallel.h"

namespace backport_ops {
namespace {

// `bias_step` is 0 along a plane of one channel, and 1 along a row of channels.
template <int bias_step, class T>
void activate(const T* from, const Wide<T>* bias, int64_t count, LeakyRelu<Wide<T>> leaky, T* to) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) {
    const Wide<T> sum = Wide<T>(from[i]) + bias[i * bias_step];
    to[i] = leaky(sum, sum);
  }
}

Tensor forward(const Tensor& input, const Tensor& bias, double negative_slope, double scale) {
  const int64_t plane = check_fused_bias_leakyrelu(input, bias);
  const int64_t images = input.size(0), channels = input.size(1);
  const Tensor source = dense(input), shifts = dense(bias, wide_dtype(input));
  const Tensor output = empty(input, shape_of(input), input.scalar_type());
  if (output.numel() == 0) return output;
  with_type(input.scalar_type(), [&]<class T>(T) {
    using W = Wide<T>;
    const LeakyRelu<W> leaky{W(negative_slope), W(scale)};
    const T* from = reading<T>(source);
    const W* shift = reading<W>(shifts);
    T* to = writing<T>(output);
    if (plane == 1) {
      parallel_each(images, channels, [=](int64_t i) {
        activate<1>(from + i * channels, shift, channels, leaky, to + i * channels);
      });
    } else {
      parallel_each(images * channels, plane, [=](int64_t i) {
        activate<0>(from + i * plane, shift + i % channels, plane, leaky, to + i * plane);
      });
    }
  });
  return output;
}

Tensor backward(const Tensor& grad, const Tensor& features, double negative_slope, double scale) {
  check_fused_bias_leakyrelu_backward(grad, features);
  const Tensor incoming = dense(grad), sides = dense(features);
  const Tensor output = empty(grad, shape_of(grad), grad.scalar_type());
  with_type(grad.scalar_type(), [&]<class T>(T) {
    const LeakyRelu<Wide<T>> leaky{Wide<T>(negative_slope), Wide<T>(scale)};
    const T *from = reading<T>(incoming), *side = reading<T>(sides);
    T* to = writing<T>(output);
    parallel_ranges(output.numel(), 1, [=](int64_t begin, int64_t end) {
#pragma omp simd
      for (int64_t i = begin; i < end; ++i) to[i] = leaky(from[i], side[i]);
    });
  });
  return output;
}

}  // namespace

STABLE_TORCH_LIBRARY_IMPL(backport_ops, CPU, library) {
  library.impl("fused_bias_leakyrelu", TORCH_BOX(&forward));
  library.impl("fused_bias_leakyrelu_backward", TORCH_BOX(&backward));
}

}  // namespace backport_ops
