// CANN has no such operator, so this is a composition of torch ops. The op is linear: the host
// lists which pixel adds how much to which bin, and the device gathers, weighs and adds.
#include "common/bezier_align.h"

#include <ATen/ops/from_blob.h>

#include "npu/cann.h"

namespace backport_ops {
namespace {

// Bounds the (terms, channels) tensor that is gathered at once.
constexpr size_t kTermsAtOnce = 1 << 16;

// Adds rows of `from` to rows of `to`: pixels to bins or, when `transposed`, bins to pixels.
void add_terms(const BezierAlign& call, const Tensor& from, const Tensor& to, bool transposed) {
  std::vector<int64_t> pixels, bins;
  std::vector<float> weights;
  const auto upload = [&](auto& values, Dtype dtype) {
    const auto count = static_cast<int64_t>(values.size());
    return at::from_blob(values.data(), {count}, dtype).to(from.device(), dtype, false, true);
  };
  const auto flush = [&] {
    if (weights.empty()) return;
    const Tensor read = from.index_select(0, upload(transposed ? bins : pixels, Dtype::Long));
    const Tensor terms = read.mul(upload(weights, Dtype::Float).unsqueeze(1));
    to.index_add_(0, upload(transposed ? pixels : bins, Dtype::Long), terms);
    pixels.clear();
    bins.clear();
    weights.clear();
  };

  const Pooling& pooling = call.pooling;
  const BezierLayout<float> layout = call.layout<float>(/*on_host=*/true);
  for (int64_t i = 0; i < pooling.regions * pooling.bins(); ++i) {
    const int64_t region = i / pooling.bins();
    const Bin<float> bin = layout.bin(region, i % pooling.bins());
    bin.each_sample(pooling, [&](const Taps<float>& taps) {
      for (int corner = 0; corner < 4; ++corner) {
        pixels.push_back(layout.image(region) * pooling.pixels() + taps.pixel[corner]);
        bins.push_back(i);
        weights.push_back(taps.value.of[corner] * bin.share());
      }
      if (weights.size() >= kTermsAtOnce) flush();
    });
  }
  flush();
}

// Both sides are (N, C, H, W), and are worked on as rows of channels.
Tensor apply_terms(const BezierAlign& call, const Tensor& values, const Shape& shape,
                   bool transposed) {
  const c10::DeviceGuard guard(values.device());
  const Tensor sums = zeros(values, {shape[0], shape[2], shape[3], shape[1]}, Dtype::Float);
  const Tensor rows = as_float(values.permute({0, 2, 3, 1})).flatten(0, 2);
  add_terms(call, rows, sums.flatten(0, 2), transposed);
  return dense(sums.permute({0, 3, 1, 2}), values.scalar_type());
}

Tensor forward(const Tensor& input, const Tensor& beziers, Ints output_size, double spatial_scale,
               int64_t sampling_ratio, bool aligned) {
  const BezierAlign call =
      check_bezier_align(input, beziers, output_size, spatial_scale, sampling_ratio, aligned);
  return apply_terms(call, input, call.pooling.output_shape(), /*transposed=*/false);
}

Tensor backward(const Tensor& grad, const Tensor& beziers, Ints input_shape, Ints output_size,
                double spatial_scale, int64_t sampling_ratio, bool aligned) {
  const BezierAlign call = check_bezier_align(grad, beziers, output_size, spatial_scale,
                                              sampling_ratio, aligned, input_shape);
  return apply_terms(call, grad, call.pooling.input_shape(), /*transposed=*/true);
}

}  // namespace

TORCH_LIBRARY_IMPL(backport_ops, PrivateUse1, library) {
  library.impl("bezier_align", &forward);
  library.impl("bezier_align_backward", &backward);
}

}  // namespace backport_ops
