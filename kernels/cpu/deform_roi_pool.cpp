#include "common/deform_roi_pool.h"

#include "cpu/regions.h"

namespace backport_ops {
namespace {

template <class T>
Tensor offset_gradient(const Tensor& grad_last, const Tensor& input, const DeformRoiPool& call) {
  const DeformLayout<T> layout = call.layout<T>();
  const Pooling& pooling = call.pooling;
  const int64_t channels = pooling.channels, bins = pooling.bins();
  const Tensor source = aten::channels_last(input, wide_dtype(input));
  const Tensor output = empty(input, call.offset_shape(), wide_dtype(input));
  const T *images = reading<T>(source), *grads = reading<T>(grad_last);
  T* results = writing<T>(output);
  parallel_each(pooling.regions * bins, channels * 16, [&](int64_t i) {
    const int64_t region = i / bins, index = i % bins;
    const T* image = images + layout.image(region) * pooling.pixels() * channels;
    const Bin<T> bin = layout.bin(region, index);
    Slopes<T> sums;
    bin.each_sample(pooling, [&](const Taps<T>& taps) {
      Corners<T>(taps, image, channels, nullptr).add_products(grads + i * channels, channels, sums);
    });
    for (const int axis : {0, 1}) {
      results[layout.offset_index(region, index, axis)] =
          (axis ? sums.by_y : sums.by_x) * bin.share() * layout.reach(region, axis);
    }
  });
  return output;
}

Tensor forward(const Tensor& input, const Tensor& rois, const OptionalTensor& offset,
               Ints output_size, double spatial_scale, int64_t sampling_ratio, double gamma) {
  const DeformRoiPool call =
      check_deform_roi_pool(input, rois, offset, output_size, spatial_scale, sampling_ratio, gamma);
  return with_wide_type(input,
                        [&]<class T>(T) { return average_bins<T>(input, call.layout<T>()); });
}

std::tuple<Tensor, Tensor> backward(const Tensor& grad, const Tensor& input, const Tensor& rois,
                                    const OptionalTensor& offset, Ints output_size,
                                    double spatial_scale, int64_t sampling_ratio, double gamma) {
  const DeformRoiPool call = check_deform_roi_pool(input, rois, offset, output_size, spatial_scale,
                                                   sampling_ratio, gamma, grad);
  const Tensor grad_last = aten::channels_last(grad, wide_dtype(input));
  return with_wide_type(input, [&]<class T>(T) {
    return std::tuple(spread_bins<T>(grad_last, call.layout<T>(), input.scalar_type()),
                      offset
                          ? dense(offset_gradient<T>(grad_last, input, call), offset->scalar_type())
                          : empty(input, {0}, input.scalar_type()));
  });
}

}  // namespace

STABLE_TORCH_LIBRARY_IMPL(backport_ops, CPU, library) {
  library.impl("deform_roi_pool", TORCH_BOX(&forward));
  library.impl("deform_roi_pool_backward", TORCH_BOX(&backward));
}

}  // namespace backport_ops
