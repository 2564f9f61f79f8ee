// What the ops that pool regions of an image into a grid of bins have in common.
#pragma once

#include "common/bilinear.h"
#include "common/checks.h"

namespace backport_ops {

// Without a bound, one absurd region would keep a kernel busy for hours.
constexpr int kMostSamples = 1024;

struct Pooling {
  int64_t images, channels, height, width;  // of the input
  int64_t regions, rows, columns;           // of the output

  HOST_DEVICE int64_t pixels() const { return height * width; }
  HOST_DEVICE int64_t bins() const { return rows * columns; }
  Shape input_shape() const { return {images, channels, height, width}; }
  Shape output_shape() const { return {regions, channels, rows, columns}; }
};

// A rectangle whose value is the mean of a grid of bilinear samples.
template <class T>
struct Bin {
  T top, left, height, width;
  int sampling_ratio;  // samples along a side; if not positive, one for each pixel

  HOST_DEVICE int samples(T side) const {
    if (sampling_ratio > 0) return sampling_ratio;
    return static_cast<int>(smaller(larger(std::ceil(side), T(0)), T(kMostSamples)));
  }

  HOST_DEVICE T share() const { return T(1) / T(larger(samples(height) * samples(width), 1)); }

  // Calls `visit(taps)` for each sample that touches the image.
  template <class Visit>
  HOST_DEVICE void each_sample(const Pooling& pooling, Visit visit) const {
    const int down = samples(height), across = samples(width);
    for (int i = 0; i < down; ++i) {
      const auto y = between_edges(top + (T(i) + T(0.5)) * height / T(down), pooling.height);
      if (y.before == kNoPixel) continue;
      for (int j = 0; j < across; ++j) {
        const auto x = between_edges(left + (T(j) + T(0.5)) * width / T(across), pooling.width);
        if (x.before != kNoPixel) visit(Taps<T>(y, x, pooling.width));
      }
    }
  }
};

// `regions` has a row of `values` numbers for each region: an image's index, then coordinates.
inline Pooling check_regions(const Checks& check, Ints input_shape, const char* name,
                             const Tensor& regions, int64_t values, Ints output_size) {
  check.settings("the shape of input", input_shape, 4, 0);
  check.that(input_shape[2] > 0 && input_shape[3] > 0, "input has no pixels: its shape is ",
             shape_text(input_shape.vec()));
  check.floats(name, regions, {kAnySize, values});
  check.settings("output_size", output_size, 2, 1);
  const Pooling pooling{input_shape[0],  input_shape[1], input_shape[2], input_shape[3],
                        regions.size(0), output_size[0], output_size[1]};

  const Tensor host = dense(to_host(regions), Dtype::Double);
  const double* value = reading<double>(host);
  for (int64_t region = 0; region < pooling.regions; ++region, value += values) {
    const double image = value[0];
    check.index(image >= 0 && image < pooling.images && image == std::floor(image), name, "[",
                region, "] names image ", image, ", but input has ", pooling.images, " images");
    for (int64_t i = 1; i < values; ++i) {
      check.that(std::isfinite(value[i]), name, "[", region, "] has the coordinate ", value[i]);
    }
  }
  return pooling;
}

inline int check_sampling_ratio(const Checks& check, int64_t sampling_ratio) {
  check.that(sampling_ratio <= kMostSamples, "sampling_ratio is ", sampling_ratio,
             ", above the limit of ", kMostSamples);
  return static_cast<int>(larger<int64_t>(sampling_ratio, 0));
}

// `layout` reads the regions from host memory. A region's bins all have one size.
template <class Layout>
void check_bin_sizes(const Checks& check, const char* name, const Layout& layout) {
  for (int64_t region = 0; region < layout.pooling.regions; ++region) {
    const auto bin = layout.bin(region, 0);
    check.that(bin.sampling_ratio > 0 || (bin.height <= kMostSamples && bin.width <= kMostSamples),
               name, "[", region, "] has bins of ", bin.height, " by ", bin.width,
               " pixels, above the limit of ", kMostSamples, "; set sampling_ratio");
  }
}

}  // namespace backport_ops
