#include "common/roi_pool.h"

#include "common/aten.h"
#include "cpu/parallel.h"

namespace backport_ops {
namespace {

// The pixels that the regions cover, counting a pixel once for each region.
int64_t covered_pixels(const RoiLayout& layout) {
  const Pooling& pooling = layout.pooling;
  int64_t covered = 0;
  for (int64_t region = 0; region < pooling.regions; ++region) {
    covered += (layout.rows(region, pooling.rows - 1).end - layout.rows(region, 0).begin) *
               (layout.columns(region, pooling.columns - 1).end - layout.columns(region, 0).begin);
  }
  return covered;
}

// For regions that touch too little of the images to pay for transposing them.
template <class T>
void pool_by_plane(const T* images, const RoiLayout& layout, T* maxima, int32_t* argmax) {
  const Pooling& pooling = layout.pooling;
  const int64_t channels = pooling.channels, bins = pooling.bins();
  parallel_ranges(pooling.regions * channels, bins * 8, [&](int64_t begin, int64_t end) {
    std::vector<Span> rows(pooling.rows), columns(pooling.columns);
    for (int64_t i = begin; i < end; ++i) {
      const int64_t region = i / channels, channel = i % channels;
      if (i == begin || channel == 0) {
        for (int64_t y = 0; y < pooling.rows; ++y) rows[y] = layout.rows(region, y);
        for (int64_t x = 0; x < pooling.columns; ++x) columns[x] = layout.columns(region, x);
      }
      const T* plane = images + (layout.image(region) * channels + channel) * pooling.pixels();
      int64_t at = i * bins;
      for (const Span down : rows) {
        for (const Span across : columns) {
          const Winner<T> winner = find_winner(plane, pooling.width, down, across);
          maxima[at] = winner.value;
          argmax[at++] = winner.pixel;
        }
      }
    }
  });
}

// `find_winner` for all channels of a channels-last image at once.
template <class T>
void find_winners(const T* image, const Pooling& pooling, Span rows, Span columns, T* best,
                  int32_t* winner) {
  const int64_t channels = pooling.channels;
  if (rows.begin >= rows.end || columns.begin >= columns.end) {
    std::fill_n(best, channels, T(0));
    std::fill_n(winner, channels, kNoPixel);
    return;
  }
  const int64_t first = rows.begin * pooling.width + columns.begin;
  std::copy_n(image + first * channels, channels, best);
  std::fill_n(winner, channels, first);
  for (int64_t y = rows.begin; y < rows.end; ++y) {
    for (int64_t x = columns.begin + (y == rows.begin); x < columns.end; ++x) {
      const auto pixel = static_cast<int32_t>(y * pooling.width + x);
      const T* values = image + pixel * channels;
#pragma omp simd
      for (int64_t c = 0; c < channels; ++c) {
        // Arithmetic on the index, since a second select becomes a slow masked store.
        const T value = values[c], leader = best[c];
        const bool wins = beats(value, leader);
        winner[c] = larger(winner[c], pixel * wins);
        best[c] = wins ? value : leader;
      }
    }
  }
}

template <class T>
void pool_by_pixel(const T* images, const RoiLayout& layout, T* maxima, int32_t* argmax) {
  const Pooling& pooling = layout.pooling;
  const int64_t channels = pooling.channels, bins = pooling.bins();
  parallel_ranges(pooling.regions * bins, channels * 8, [&](int64_t begin, int64_t end) {
    std::vector<T> best(channels);
    std::vector<int32_t> winner(channels);
    for (int64_t i = begin; i < end; ++i) {
      const int64_t region = i / bins, bin = i % bins;
      find_winners(images + layout.image(region) * pooling.pixels() * channels, pooling,
                   layout.rows(region, bin / pooling.columns),
                   layout.columns(region, bin % pooling.columns), best.data(), winner.data());
      for (int64_t c = 0, at = region * channels * bins + bin; c < channels; ++c, at += bins) {
        maxima[at] = best[c];
        argmax[at] = winner[c];
      }
    }
  });
}

std::tuple<Tensor, Tensor> forward(const Tensor& input, const Tensor& rois, Ints output_size,
                                   double spatial_scale) {
  const Pooling pooling = check_roi_pool(input, rois, output_size);
  const Tensor boxes = dense(rois, Dtype::Double);
  const RoiLayout layout{pooling, reading<double>(boxes), spatial_scale};
  const Dtype wide = wide_dtype(input);
  const Tensor output = empty(input, pooling.output_shape(), wide);
  const Tensor argmax = empty(input, pooling.output_shape(), Dtype::Int);
  const bool by_pixel =
      pooling.channels >= 8 && covered_pixels(layout) >= pooling.images * pooling.pixels();
  const Tensor source = by_pixel ? aten::channels_last(input, wide) : dense(input, wide);
  with_wide_type(input, [&]<class T>(T) {
    const auto pool = by_pixel ? pool_by_pixel<T> : pool_by_plane<T>;
    pool(reading<T>(source), layout, writing<T>(output), writing<int32_t>(argmax));
  });
  return {dense(output, input.scalar_type()), argmax};
}

Tensor backward(const Tensor& grad, const Tensor& rois, const Tensor& argmax, Ints input_shape,
                double spatial_scale) {
  const Pooling pooling = check_roi_pool_backward(grad, rois, argmax, input_shape);
  const Tensor boxes = dense(rois, Dtype::Double), pixels = dense(argmax);
  const Tensor incoming = dense(grad, wide_dtype(grad));
  const RoiLayout layout{pooling, reading<double>(boxes), spatial_scale};
  const Tensor sums = zeros(grad, pooling.input_shape(), wide_dtype(grad));
  with_wide_type(grad, [&]<class T>(T) {
    const T* grads = reading<T>(incoming);
    const int32_t* winners = reading<int32_t>(pixels);
    T* images = writing<T>(sums);
    const int64_t channels = pooling.channels, bins = pooling.bins(), area = pooling.pixels();
    parallel_channels(channels, pooling.regions * bins, [&](int64_t first, int64_t end) {
      for (int64_t region = 0; region < pooling.regions; ++region) {
        for (int64_t c = first; c < end; ++c) {
          T* plane = images + (layout.image(region) * channels + c) * area;
          const int64_t begin = (region * channels + c) * bins;
          for (int64_t i = begin; i < begin + bins; ++i) {
            if (winners[i] >= 0 && winners[i] < area) plane[winners[i]] += grads[i];
          }
        }
      }
    });
  });
  return dense(sums, grad.scalar_type());
}

}  // namespace

STABLE_TORCH_LIBRARY_IMPL(backport_ops, CPU, library) {
  library.impl("roi_pool", TORCH_BOX(&forward));
  library.impl("roi_pool_backward", TORCH_BOX(&backward));
}

}  // namespace backport_ops
