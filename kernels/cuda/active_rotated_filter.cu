#include "common/active_rotated_filter.h"
#include "common/aten.h"
#include "cuda/launch.cuh"

namespace backport_ops {
namespace {

// A thread per value of the result.
template <class T>
void gather(const FilterShape shape, const Tensor& source, const Tensor& entries,
            const Tensor& output, bool backward) {
  const T* from = reading<T>(source);
  const int64_t* table = reading<int64_t>(entries);
  T* to = writing<T>(output);
  launch_each(output, output.numel(), [=] __device__(int64_t i) {
    const int64_t entry = i % shape.entries(), in = i / shape.entries() % shape.inputs;
    const int64_t row = i / shape.entries() / shape.inputs;
    if (backward) {
      to[i] = sum_over_rotations(shape, table, from, row, in, entry);
    } else {
      to[i] = entry_or_zero(from + shape.filter_start(row / shape.rotations, in),
                            table[row % shape.rotations * shape.entries() + entry]);
    }
  });
}

template <bool backward>
Tensor rotate(const Tensor& values, const Tensor& indices) {
  const Rotations rotations = check_active_rotated_filter(values, indices, backward);
  const FilterShape& shape = rotations.shape;
  const Dtype dtype = values.scalar_type();
  const Tensor table = aten::upload(rotations.table, values);
  const Tensor output =
      empty(values, backward ? shape.filter_shape() : shape.rotated_shape(), dtype);
  with_type(dtype, [&]<class T>(T) { gather<T>(shape, dense(values), table, output, backward); });
  return output;
}

}  // namespace

STABLE_TORCH_LIBRARY_IMPL(backport_ops, CUDA, library) {
  library.impl("active_rotated_filter", TORCH_BOX(&rotate<false>));
  library.impl("active_rotated_filter_backward", TORCH_BOX(&rotate<true>));
}

}  // namespace backport_ops
