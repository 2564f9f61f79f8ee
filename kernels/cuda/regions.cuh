// Averages bins, and spreads their gradients back, with a thread per output value. A `Layout` says
// where the bins are: it has `pooling`, `image(region)` and `bin(region, index)`.
#pragma once

#include "common/regions.h"
#include "cuda/launch.cuh"

namespace backport_ops {

// An index into the output, taken apart.
struct OutputIndex {
  int64_t region, channel, bin;

  __device__ OutputIndex(const Pooling& pooling, int64_t i)
      : region(i / pooling.bins() / pooling.channels),
        channel(i / pooling.bins() % pooling.channels),
        bin(i % pooling.bins()) {}

  // Where this channel of an image starts in the input.
  __device__ int64_t plane(const Pooling& pooling, int64_t image) const {
    return (image * pooling.channels + channel) * pooling.pixels();
  }
};

template <class T, class Layout>
Tensor average_bins(const Tensor& input, const Layout layout) {
  using W = Wide<T>;
  const Tensor source = dense(input);
  const Tensor output = empty(input, layout.pooling.output_shape(), input.scalar_type());
  const T* images = reading<T>(source);
  T* means = writing<T>(output);
  launch_each(output, output.numel(), [=] __device__(int64_t i) {
    const OutputIndex at(layout.pooling, i);
    const T* plane = images + at.plane(layout.pooling, layout.image(at.region));
    const Bin<W> bin = layout.bin(at.region, at.bin);
    W sum = 0;
    bin.each_sample(layout.pooling,
                    [&](const Taps<W>& taps) { sum += taps.read(taps.value, plane, 1); });
    means[i] = sum * bin.share();
  });
  return output;
}

// Sums are kept in float32 or float64, whatever `grad` is.
template <class T, class Layout>
Tensor spread_bins(const Tensor& grad, const Layout layout) {
  using W = Wide<T>;
  const Tensor incoming = dense(grad);
  const Tensor sums = zeros(grad, layout.pooling.input_shape(), wide_dtype(grad));
  const T* grads = reading<T>(incoming);
  W* images = writing<W>(sums);
  launch_each(grad, grad.numel(), [=] __device__(int64_t i) {
    const OutputIndex at(layout.pooling, i);
    W* plane = images + at.plane(layout.pooling, layout.image(at.region));
    const Bin<W> bin = layout.bin(at.region, at.bin);
    const W each = W(grads[i]) * bin.share();
    bin.each_sample(layout.pooling, [&](const Taps<W>& taps) {
      for (int k = 0; k < 4; ++k) atomicAdd(plane + taps.pixel[k], each * taps.value.of[k]);
    });
  });
  return dense(sums, grad.scalar_type());
}

}  // namespace backport_ops
