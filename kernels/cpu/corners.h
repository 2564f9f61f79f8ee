// Bilinear taps applied to a run of channels of a channels-last image, where they vectorise.
#pragma once

#include "common/bilinear.h"

namespace backport_ops {

template <class T>
struct Slopes {
  T value = 0, by_y = 0, by_x = 0;
};

template <class T>
class Corners {
 public:
  // `image` points at the run's first channel in pixel 0, and `zeros` at a run of zeros.
  Corners(const Taps<T>& taps, const T* image, int64_t channels, const T* zeros) : taps_(taps) {
    for (int i = 0; i < 4; ++i) {
      at_[i] = taps.pixel[i] == kNoPixel ? zeros : image + taps.pixel[i] * channels;
    }
  }

  // Calls `use(c, sample)` for each channel. Channels must not depend on each other.
  template <class Use>
  void each(int64_t count, Use use) const {
    const Weights<T> value = taps_.value;
    const T *a = at_[0], *b = at_[1], *c = at_[2], *d = at_[3];
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) use(i, value.blend(a[i], b[i], c[i], d[i]));
  }

  // Adds the products of `grad` with the sample and with its derivatives to `sums`.
  void add_products(const T* grad, int64_t count, Slopes<T>& sums) const {
    T a = 0, b = 0, c = 0, d = 0;
#pragma omp simd reduction(+ : a, b, c, d)
    for (int64_t i = 0; i < count; ++i) {
      a += grad[i] * at_[0][i];
      b += grad[i] * at_[1][i];
      c += grad[i] * at_[2][i];
      d += grad[i] * at_[3][i];
    }
    sums.value += taps_.value.blend(a, b, c, d);
    sums.by_y += taps_.by_y.blend(a, b, c, d);
    sums.by_x += taps_.by_x.blend(a, b, c, d);
  }

 private:
  const Taps<T>& taps_;
  const T* at_[4];
};

// The transpose of sampling: adds `scale * grad` to the four pixels.
template <class T>
void spread(const Taps<T>& taps, T scale, const T* grad, int64_t count, T* image,
            int64_t channels) {
  for (int corner = 0; corner < 4; ++corner) {
    if (taps.pixel[corner] == kNoPixel) continue;
    const T weight = scale * taps.value.of[corner];
    T* pixel = image + taps.pixel[corner] * channels;
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) pixel[i] += weight * grad[i];
  }
}

}  // namespace backport_ops
