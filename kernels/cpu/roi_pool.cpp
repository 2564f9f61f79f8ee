#include "common/roi_pool.h"

#include "common/aten.h"
#include "cpu/parallel.h"

namespace backport_ops {
namespace {

// The channels that `pool_by_patch` takes at a time.
constexpr int64_t kGroup = 32;

// A rectangle of an image.
struct Area {
  Span rows, columns;

  int64_t width() const { return columns.end - columns.begin; }
  int64_t pixels() const { return (rows.end - rows.begin) * width(); }
};

Area area_of(const RoiLayout& layout, int64_t region) {
  const int64_t bottom = layout.pooling.rows - 1, right = layout.pooling.columns - 1;
  return {{layout.rows(region, 0).begin, layout.rows(region, bottom).end},
          {layout.columns(region, 0).begin, layout.columns(region, right).end}};
}

// The pixels that the regions cover, counting a pixel once for each region.
int64_t covered_pixels(const RoiLayout& layout) {
  int64_t covered = 0;
  for (int64_t region = 0; region < layout.pooling.regions; ++region) {
    covered += area_of(layout, region).pixels();
  }
  return covered;
}

// The edges of one region's bins.
struct Grid {
  std::vector<Span> rows, columns;

  void place(const RoiLayout& layout, int64_t region) {
    rows.resize(layout.pooling.rows);
    columns.resize(layout.pooling.columns);
    for (size_t y = 0; y < rows.size(); ++y) rows[y] = layout.rows(region, y);
    for (size_t x = 0; x < columns.size(); ++x) columns[x] = layout.columns(region, x);
  }
};

// For too few channels to fill a vector.
template <class T>
void pool_by_plane(const T* images, const RoiLayout& layout, T* maxima, int32_t* argmax) {
  const Pooling& pooling = layout.pooling;
  const int64_t channels = pooling.channels, bins = pooling.bins();
  parallel_ranges(pooling.regions * channels, bins * 8, [&](int64_t begin, int64_t end) {
    Grid grid;
    for (int64_t i = begin; i < end; ++i) {
      const int64_t region = i / channels, channel = i % channels;
      if (i == begin || channel == 0) grid.place(layout, region);
      const T* plane = images + (layout.image(region) * channels + channel) * pooling.pixels();
      int64_t at = i * bins;
      for (const Span down : grid.rows) {
        for (const Span across : grid.columns) {
          const Winner<T> winner = find_winner(plane, pooling.width, down, across);
          maxima[at] = winner.value;
          argmax[at++] = winner.pixel;
        }
      }
    }
  });
}

// An area of an image, channels last.
template <class T>
struct Patch {
  const T* values;
  Area area;
  int64_t channels, image_width;

  const T* at(int64_t y, int64_t x) const {
    return values + ((y - area.rows.begin) * area.width() + x - area.columns.begin) * channels;
  }
};

// `find_winner` for all channels at once. It is inlined, to gain from a constant channel count.
template <class T>
HOST_DEVICE void find_winners(const Patch<T>& patch, Span rows, Span columns, T* best,
                              int32_t* winner) {
  const int64_t channels = patch.channels;
  if (rows.begin >= rows.end || columns.begin >= columns.end) {
    std::fill_n(best, channels, T(0));
    std::fill_n(winner, channels, kNoPixel);
    return;
  }
  std::copy_n(patch.at(rows.begin, columns.begin), channels, best);
  std::fill_n(winner, channels, rows.begin * patch.image_width + columns.begin);
  for (int64_t y = rows.begin; y < rows.end; ++y) {
    for (int64_t x = columns.begin + (y == rows.begin); x < columns.end; ++x) {
      const auto pixel = static_cast<int32_t>(y * patch.image_width + x);
      const T* values = patch.at(y, x);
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

// For regions that touch too little of the images to pay for transposing them. Only a region's own
// pixels are transposed, a group of channels at a time.
template <class T>
void pool_by_patch(const T* images, const RoiLayout& layout, T* maxima, int32_t* argmax) {
  const Pooling& pooling = layout.pooling;
  const int64_t channels = pooling.channels, bins = pooling.bins(), pixels = pooling.pixels();
  const int64_t groups = ceil_div(channels, kGroup);
  parallel_ranges(pooling.regions * groups, bins * kGroup * 8, [&](int64_t begin, int64_t end) {
    Grid grid;
    std::vector<T> transposed;
    for (int64_t i = begin; i < end; ++i) {
      const int64_t region = i / groups, first = i % groups * kGroup;
      const int64_t count = smaller(kGroup, channels - first);
      if (i == begin || first == 0) grid.place(layout, region);
      const Area area = area_of(layout, region);
      transposed.resize(area.pixels() * kGroup);
      const T* planes = images + (layout.image(region) * channels + first) * pixels;
      T* to = transposed.data();
      for (int64_t y = area.rows.begin; y < area.rows.end; ++y) {
        for (int64_t x = area.columns.begin; x < area.columns.end; ++x, to += kGroup) {
#pragma GCC unroll 8
          for (int64_t c = 0; c < count; ++c) to[c] = planes[c * pixels + y * pooling.width + x];
        }
      }
      const Patch<T> patch{transposed.data(), area, kGroup, pooling.width};
      int64_t at = (region * channels + first) * bins;
      for (const Span down : grid.rows) {
        for (const Span across : grid.columns) {
          T best[kGroup];
          int32_t winner[kGroup];
          find_winners(patch, down, across, best, winner);
#pragma GCC unroll 8
          for (int64_t c = 0; c < count; ++c) {
            maxima[at + c * bins] = best[c];
            argmax[at + c * bins] = winner[c];
          }
          ++at;
        }
      }
    }
  });
}

// For images that are channels last as a whole.
template <class T>
void pool_by_pixel(const T* images, const RoiLayout& layout, T* maxima, int32_t* argmax) {
  const Pooling& pooling = layout.pooling;
  const int64_t channels = pooling.channels, bins = pooling.bins();
  const Area whole{{0, pooling.height}, {0, pooling.width}};
  parallel_ranges(pooling.regions * bins, channels * 8, [&](int64_t begin, int64_t end) {
    std::vector<T> best(channels);
    std::vector<int32_t> winner(channels);
    for (int64_t i = begin; i < end; ++i) {
      const int64_t region = i / bins, bin = i % bins;
      const T* image = images + layout.image(region) * pooling.pixels() * channels;
      find_winners(Patch<T>{image, whole, channels, pooling.width},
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
  const bool fills_vector = pooling.channels >= 8;
  const bool by_pixel = fills_vector && covered_pixels(layout) >= pooling.images * pooling.pixels();
  const Tensor source = by_pixel ? aten::channels_last(input, wide) : dense(input, wide);
  with_wide_type(input, [&]<class T>(T) {
    const auto pool = by_pixel       ? pool_by_pixel<T>
                      : fills_vector ? pool_by_patch<T>
                                     : pool_by_plane<T>;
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
