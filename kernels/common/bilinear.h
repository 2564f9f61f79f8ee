// Bilinear sampling: which four pixels a point reads, and with what weights.
#pragma once

#include "common/scalar.h"

namespace backport_ops {

constexpr int64_t kNoPixel = -1;

// Where a coordinate falls between two neighbours on one axis.
template <class T>
struct Between {
  int64_t before, after;  // kNoPixel reads as zero
  T fraction;
  T rate;  // the derivative of `fraction` by the coordinate
};

// For an image that is zero beyond its edges. The tests are worded so that NaN is outside.
template <class T>
HOST_DEVICE Between<T> between_zeros(T at, int64_t size) {
  if (!(at > -1 && at < T(size))) return {kNoPixel, kNoPixel, 0, 0};
  const T whole = std::floor(at);
  const auto before = static_cast<int64_t>(whole);
  return {before < size ? before : kNoPixel, before + 1 < size ? before + 1 : kNoPixel, at - whole,
          1};
}

// For an image whose edge pixels extend one pixel outwards, with zeros beyond that.
template <class T>
HOST_DEVICE Between<T> between_edges(T at, int64_t size) {
  if (!(at >= -1 && at <= T(size))) return {kNoPixel, kNoPixel, 0, 0};
  if (at < 0) return {0, 0, 0, 0};
  const auto before = static_cast<int64_t>(at);
  if (before >= size - 1) return {size - 1, size - 1, 0, 0};
  return {before, before + 1, at - T(before), 1};
}

template <class T>
struct Weights {
  T of[4];

  HOST_DEVICE T blend(T a, T b, T c, T d) const {
    return (of[0] * a + of[1] * b) + (of[2] * c + of[3] * d);
  }
};

template <class T>
struct Taps {
  int64_t pixel[4];
  Weights<T> value;       // gives the sample
  Weights<T> by_y, by_x;  // give its derivatives

  HOST_DEVICE Taps(const Between<T>& y, const Between<T>& x, int64_t width) {
    for (int i = 0; i < 4; ++i) {
      const bool below = i / 2, right = i % 2;
      const int64_t row = below ? y.after : y.before, column = right ? x.after : x.before;
      const T down = below ? y.fraction : 1 - y.fraction;
      const T across = right ? x.fraction : 1 - x.fraction;
      pixel[i] = row == kNoPixel || column == kNoPixel ? kNoPixel : row * width + column;
      value.of[i] = down * across;
      by_y.of[i] = (below ? y.rate : -y.rate) * across;
      by_x.of[i] = (right ? x.rate : -x.rate) * down;
    }
  }

  // Blends one channel, whose pixels are `step` apart.
  template <class Stored>
  HOST_DEVICE T read(const Weights<T>& weights, const Stored* channel, int64_t step) const {
    T corner[4];
    for (int i = 0; i < 4; ++i)
      corner[i] = pixel[i] == kNoPixel ? T(0) : T(channel[pixel[i] * step]);
    return weights.blend(corner[0], corner[1], corner[2], corner[3]);
  }
};

}  // namespace backport_ops
