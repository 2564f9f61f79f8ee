#include "common/psa_mask.h"

#include "cpu/parallel.h"

namespace backport_ops {
namespace {

// One row of pixels against one other row at a time: both sides of such a tile stay in the cache.
// Along a row both indices move by a fixed step.
template <bool backward, class T>
void copy_weights(const PsaShape psa, const T* from, T* to) {
  const int64_t window_step = psa.pixels(), matrix_step = psa.distribute ? 1 : psa.pixels();
  parallel_each(psa.images * psa.height * psa.height, psa.width * psa.width, [=](int64_t i) {
    const int64_t image = i / psa.height / psa.height;
    const int64_t y = i / psa.height % psa.height, to_y = i % psa.height;
    for (int64_t x = 0; x < psa.width; ++x) {
      const int64_t first = larger<int64_t>(x - psa.half_width(), 0);
      const int64_t count = smaller(x - psa.half_width() + psa.mask_width, psa.width) - first;
      const int64_t window = psa.window_index(image, y, x, to_y, first);
      if (window < 0) return;
      const int64_t matrix = psa.matrix_index(image, y, x, to_y, first);
      for (int64_t k = 0; k < count; ++k) {
        if constexpr (backward) {
          to[window + k * window_step] = from[matrix + k * matrix_step];
        } else {
          to[matrix + k * matrix_step] = from[window + k * window_step];
        }
      }
    }
  });
}

template <bool backward>
Tensor psa_mask(const Tensor& values, int64_t psa_type, Ints mask_size) {
  const PsaShape psa = check_psa_mask(values, psa_type, mask_size, backward);
  const Dtype dtype = values.scalar_type();
  const Tensor source = dense(values);
  const Tensor output = zeros(values, backward ? psa.window_shape() : psa.matrix_shape(), dtype);
  if (output.numel() == 0) return output;
  with_type(dtype, [&]<class T>(T) {
    copy_weights<backward>(psa, reading<T>(source), writing<T>(output));
  });
  return output;
}

}  // namespace

STABLE_TORCH_LIBRARY_IMPL(backport_ops, CPU, library) {
  library.impl("psa_mask", TORCH_BOX(&psa_mask<false>));
  library.impl("psa_mask_backward", TORCH_BOX(&psa_mask<true>));
}

}  // namespace backport_ops
