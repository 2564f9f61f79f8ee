#include "common/deform_roi_pool.h"
#include "cuda/regions.cuh"

namespace backport_ops {
namespace {

// A warp per bin, whose lanes share out the channels.
template <class T>
Tensor offset_gradient(const Tensor& grad, const Tensor& input, const DeformRoiPool& call) {
  using W = Wide<T>;
  const DeformLayout<W> layout = call.layout<W>();
  const Tensor source = dense(input), incoming = dense(grad);
  const Tensor output = empty(input, call.offset_shape(), wide_dtype(input));
  const T* images = reading<T>(source);
  const T* grads = reading<T>(incoming);
  W* results = writing<W>(output);
  launch_each(input, call.pooling.regions * call.pooling.bins() * kWarp, [=] __device__(int64_t i) {
    const Pooling& pooling = layout.pooling;
    const int64_t lane = i % kWarp, bins = pooling.bins();
    const int64_t region = i / kWarp / bins, index = i / kWarp % bins;
    const Bin<W> bin = layout.bin(region, index);
    W by_y = 0, by_x = 0;
    for (int64_t c = lane; c < pooling.channels; c += kWarp) {
      const T* plane = images + (layout.image(region) * pooling.channels + c) * pooling.pixels();
      const W each = W(grads[(region * pooling.channels + c) * bins + index]) * bin.share();
      bin.each_sample(pooling, [&](const Taps<W>& taps) {
        by_y += each * taps.read(taps.by_y, plane, 1);
        by_x += each * taps.read(taps.by_x, plane, 1);
      });
    }
    by_y = warp_sum(by_y);
    by_x = warp_sum(by_x);
    if (lane > 0) return;
    results[layout.offset_index(region, index, 0)] = by_x * layout.reach(region, 0);
    results[layout.offset_index(region, index, 1)] = by_y * layout.reach(region, 1);
  });
  return output;
}

Tensor forward(const Tensor& input, const Tensor& rois, const OptionalTensor& offset,
               Ints output_size, double spatial_scale, int64_t sampling_ratio, double gamma) {
  const DeformRoiPool call =
      check_deform_roi_pool(input, rois, offset, output_size, spatial_scale, sampling_ratio, gamma);
  return with_type(input.scalar_type(),
                   [&]<class T>(T) { return average_bins<T>(input, call.layout<Wide<T>>()); });
}

std::tuple<Tensor, Tensor> backward(const Tensor& grad, const Tensor& input, const Tensor& rois,
                                    const OptionalTensor& offset, Ints output_size,
                                    double spatial_scale, int64_t sampling_ratio, double gamma) {
  const DeformRoiPool call = check_deform_roi_pool(input, rois, offset, output_size, spatial_scale,
                                                   sampling_ratio, gamma, grad);
  return with_type(input.scalar_type(), [&]<class T>(T) {
    return std::tuple(spread_bins<T>(grad, call.layout<Wide<T>>()),
                      offset ? dense(offset_gradient<T>(grad, input, call), offset->scalar_type())
                             : empty(input, {0}, input.scalar_type()));
  });
}

}  // namespace

STABLE_TORCH_LIBRARY_IMPL(backport_ops, CUDA, library) {
  library.impl("deform_roi_pool", TORCH_BOX(&forward));
  library.impl("deform_roi_pool_backward", TORCH_BOX(&backward));
}

}  // namespace backport_ops
