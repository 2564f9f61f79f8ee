#include "common/roi_pool.h"
#include "cuda/regions.cuh"

namespace backport_ops {
namespace {

// Finding a bin's edges costs more than searching it, so a thread searches it in several channels.
constexpr int64_t kChannelsOfThread = 8;

template <class T>
void pool(const Tensor& input, const RoiLayout layout, const Tensor& output, const Tensor& argmax) {
  const T* images = reading<T>(input);
  T* maxima = writing<T>(output);
  int32_t* winners = writing<int32_t>(argmax);
  Pooling threads = layout.pooling;
  threads.channels = ceil_div(threads.channels, kChannelsOfThread);
  const int64_t count = threads.regions * threads.channels * threads.bins();
  launch_each(output, count, [=] __device__(int64_t thread) {
    const Pooling& pooling = layout.pooling;
    OutputIndex at(threads, thread);
    const Span rows = layout.rows(at.region, at.bin / pooling.columns);
    const Span columns = layout.columns(at.region, at.bin % pooling.columns);
    const int64_t image = layout.image(at.region);
    for (; at.channel < pooling.channels; at.channel += threads.channels) {
      const T* plane = images + at.plane(pooling, image);
      const auto winner = find_winner(plane, pooling.width, rows, columns);
      const int64_t i = (at.region * pooling.channels + at.channel) * pooling.bins() + at.bin;
      maxima[i] = winner.value;
      winners[i] = winner.pixel;
    }
  });
}

template <class T>
void unpool(const Tensor& grad, const RoiLayout layout, const Tensor& argmax, const Tensor& sums) {
  const T* grads = reading<T>(grad);
  const int32_t* winners = reading<int32_t>(argmax);
  Wide<T>* images = writing<Wide<T>>(sums);
  launch_each(grad, grad.numel(), [=] __device__(int64_t i) {
    if (winners[i] < 0 || winners[i] >= layout.pooling.pixels()) return;
    const OutputIndex at(layout.pooling, i);
    Wide<T>* plane = images + at.plane(layout.pooling, layout.image(at.region));
    atomicAdd(plane + winners[i], Wide<T>(grads[i]));
  });
}

std::tuple<Tensor, Tensor> forward(const Tensor& input, const Tensor& rois, Ints output_size,
                                   double spatial_scale) {
  const Pooling pooling = check_roi_pool(input, rois, output_size);
  const Tensor boxes = dense(rois, Dtype::Double);
  const RoiLayout layout{pooling, reading<double>(boxes), spatial_scale};
  const Tensor output = empty(input, pooling.output_shape(), input.scalar_type());
  const Tensor argmax = empty(input, pooling.output_shape(), Dtype::Int);
  with_type(input.scalar_type(),
            [&]<class T>(T) { pool<T>(dense(input), layout, output, argmax); });
  return {output, argmax};
}

Tensor backward(const Tensor& grad, const Tensor& rois, const Tensor& argmax, Ints input_shape,
                double spatial_scale) {
  const Pooling pooling = check_roi_pool_backward(grad, rois, argmax, input_shape);
  const Tensor boxes = dense(rois, Dtype::Double);
  const RoiLayout layout{pooling, reading<double>(boxes), spatial_scale};
  const Tensor sums = zeros(grad, pooling.input_shape(), wide_dtype(grad));
  with_type(grad.scalar_type(),
            [&]<class T>(T) { unpool<T>(dense(grad), layout, dense(argmax), sums); });
  return dense(sums, grad.scalar_type());
}

}  // namespace

STABLE_TORCH_LIBRARY_IMPL(backport_ops, CUDA, library) {
  library.impl("roi_pool", TORCH_BOX(&forward));
  library.impl("roi_pool_backward", TORCH_BOX(&backward));
}

}  // namespace backport_ops
