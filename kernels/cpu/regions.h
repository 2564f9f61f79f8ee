// Averages bins, and spreads their gradients back. A `Layout` says where the bins are: it has
// `pooling`, `image(region)` and `bin(region, index)`.
#pragma once

#include "common/aten.h"
#include "common/regions.h"
#include "cpu/corners.h"
#include "cpu/parallel.h"

namespace backport_ops {

template <class T, class Layout>
Tensor average_bins(const Tensor& input, const Layout& layout) {
  const Pooling& pooling = layout.pooling;
  const int64_t channels = pooling.channels, bins = pooling.bins();
  const Tensor source = aten::channels_last(input, wide_dtype(input));
  const Tensor output = empty(input, pooling.output_shape(), wide_dtype(input));
  const T* images = reading<T>(source);
  T* means = writing<T>(output);
  parallel_ranges(pooling.regions * bins, channels * 16, [&](int64_t begin, int64_t end) {
    std::vector<T> sums(channels);
    T* sum = sums.data();
    for (int64_t i = begin; i < end; ++i) {
      const int64_t region = i / bins, index = i % bins;
      const T* image = images + layout.image(region) * pooling.pixels() * channels;
      const Bin<T> bin = layout.bin(region, index);
      std::fill_n(sum, channels, T(0));
      bin.each_sample(pooling, [&](const Taps<T>& taps) {
        Corners<T>(taps, image, channels, nullptr).each(channels, [=](int64_t c, T sample) {
          sum[c] += sample;
        });
      });
      const T share = bin.share();
      T* mean = means + region * channels * bins + index;
      for (int64_t c = 0; c < channels; ++c) mean[c * bins] = sum[c] * share;
    }
  });
  return dense(output, input.scalar_type());
}

// `grad_last` is the output's gradient, channels last. Returns the input's, as `dtype`.
template <class T, class Layout>
Tensor spread_bins(const Tensor& grad_last, const Layout& layout, Dtype dtype) {
  const Pooling& pooling = layout.pooling;
  const int64_t channels = pooling.channels, bins = pooling.bins();
  const Tensor sums = zeros(grad_last, {pooling.images, pooling.height, pooling.width, channels},
                            grad_last.scalar_type());
  const T* grads = reading<T>(grad_last);
  T* images = writing<T>(sums);
  parallel_channels(channels, pooling.regions * bins * 16, [&](int64_t first, int64_t end) {
    for (int64_t i = 0; i < pooling.regions * bins; ++i) {
      T* image = images + layout.image(i / bins) * pooling.pixels() * channels + first;
      const Bin<T> bin = layout.bin(i / bins, i % bins);
      const T share = bin.share();
      bin.each_sample(pooling, [&](const Taps<T>& taps) {
        spread(taps, share, grads + i * channels + first, end - first, image, channels);
      });
    }
  });
  return aten::channels_first(sums, dtype);
}

}  // namespace backport_ops
