#include "common/active_rotated_filter.h"

#include "cpu/parallel.h"

namespace backport_ops {
namespace {

Tensor forward(const Tensor& input, const Tensor& indices) {
  const Rotations rotations = check_active_rotated_filter(input, indices, /*backward=*/false);
  const FilterShape shape = rotations.shape;
  const int64_t entries = shape.entries();
  const Tensor source = dense(input);
  const Tensor output = empty(input, shape.rotated_shape(), input.scalar_type());
  with_type(input.scalar_type(), [&]<class T>(T) {
    const T* filters = reading<T>(source);
    T* rotated = writing<T>(output);
    parallel_each(shape.outputs * shape.rotations, shape.inputs * entries, [&](int64_t i) {
      const int64_t out = i / shape.rotations, rotation = i % shape.rotations;
      const int64_t* sources = rotations.table.data() + rotation * entries;
      for (int64_t in = 0; in < shape.inputs; ++in) {
        const T* from = filters + shape.filter_start(out, in);
        T* to = rotated + shape.rotated_start(out, rotation, in);
        for (int64_t entry = 0; entry < entries; ++entry) {
          to[entry] = entry_or_zero(from, sources[entry]);
        }
      }
    });
  });
  return output;
}

Tensor backward(const Tensor& grad, const Tensor& indices) {
  const Rotations rotations = check_active_rotated_filter(grad, indices, /*backward=*/true);
  const FilterShape shape = rotations.shape;
  const Tensor source = dense(grad);
  const Tensor output = empty(grad, shape.filter_shape(), grad.scalar_type());
  with_type(grad.scalar_type(), [&]<class T>(T) {
    const T* grads = reading<T>(source);
    T* sums = writing<T>(output);
    parallel_each(shape.outputs * shape.inputs, shape.rotations * shape.entries(), [&](int64_t i) {
      const int64_t out = i / shape.inputs, in = i % shape.inputs;
      T* to = sums + shape.filter_start(out, in);
      for (int64_t entry = 0; entry < shape.entries(); ++entry) {
        to[entry] = sum_over_rotations(shape, rotations.table.data(), grads, out, in, entry);
      }
    });
  });
  return output;
}

}  // namespace

STABLE_TORCH_LIBRARY_IMPL(backport_ops, CPU, library) {
  library.impl("active_rotated_filter", TORCH_BOX(&forward));
  library.impl("active_rotated_filter_backward", TORCH_BOX(&backward));
}

}  // namespace backport_ops
