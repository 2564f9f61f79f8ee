#include "common/psa_mask.h"
#include "cuda/launch.cuh"

namespace backport_ops {
namespace {

// A thread per pair of pixels.
template <class T>
void copy_weights(const PsaShape psa, const Tensor& source, const Tensor& output, bool backward) {
  const T* from = reading<T>(source);
  T* to = writing<T>(output);
  launch_each(output, psa.images * psa.pixels() * psa.pixels(), [=] __device__(int64_t i) {
    const int64_t own = i % psa.pixels(), other = i / psa.pixels() % psa.pixels();
    const int64_t image = i / psa.pixels() / psa.pixels();
    const int64_t y = own / psa.width, x = own % psa.width;
    const int64_t to_y = other / psa.width, to_x = other % psa.width;
    const int64_t window = psa.window_index(image, y, x, to_y, to_x);
    if (window < 0) return;
    const int64_t matrix = psa.matrix_index(image, y, x, to_y, to_x);
    to[backward ? window : matrix] = from[backward ? matrix : window];
  });
}

template <bool backward>
Tensor psa_mask(const Tensor& values, int64_t psa_type, Ints mask_size) {
  const PsaShape psa = check_psa_mask(values, psa_type, mask_size, backward);
  const Dtype dtype = values.scalar_type();
  const Tensor output = zeros(values, backward ? psa.window_shape() : psa.matrix_shape(), dtype);
  with_type(dtype, [&]<class T>(T) { copy_weights<T>(psa, dense(values), output, backward); });
  return output;
}

}  // namespace

STABLE_TORCH_LIBRARY_IMPL(backport_ops, CUDA, library) {
  library.impl("psa_mask", TORCH_BOX(&psa_mask<false>));
  library.impl("psa_mask_backward", TORCH_BOX(&psa_mask<true>));
}

}  // namespace backport_ops
