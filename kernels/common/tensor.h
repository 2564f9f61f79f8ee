// The tensor type of this build, and the few things that every backend does with one.
// CPU and CUDA use torch's stable ABI. torch_npu takes at::Tensor, so the NPU build uses ATen.
#pragma once

#include <cstdint>
#include <optional>
#include <tuple>
#include <vector>

#ifdef BACKPORT_OPS_NPU
#include <ATen/core/Tensor.h>
#else
#include <torch/csrc/stable/library.h>
#include <torch/csrc/stable/ops.h>
#include <torch/csrc/stable/tensor.h>
#endif

namespace backport_ops {

using Dtype = torch::headeronly::ScalarType;
using Shape = std::vector<int64_t>;

#ifdef BACKPORT_OPS_NPU

using Tensor = at::Tensor;
using Ints = at::IntArrayRef;

inline Tensor dense(const Tensor& tensor, Dtype dtype) { return tensor.to(dtype).contiguous(); }

inline Tensor to_host(const Tensor& tensor) { return tensor.cpu(); }

inline Tensor empty(const Tensor& like, const Shape& shape, Dtype dtype) {
  return like.new_empty(shape, like.options().dtype(dtype));
}

inline Tensor zeros(const Tensor& like, const Shape& shape, Dtype dtype) {
  return like.new_zeros(shape, like.options().dtype(dtype));
}

#else

using Tensor = torch::stable::Tensor;
using Ints = torch::headeronly::IntHeaderOnlyArrayRef;

// The tensor as a contiguous array of `dtype`; no copy is made if it is one already.
inline Tensor dense(const Tensor& tensor, Dtype dtype) {
  const Tensor typed = tensor.scalar_type() == dtype ? tensor : torch::stable::to(tensor, dtype);
  return typed.is_contiguous() ? typed : torch::stable::contiguous(typed);
}

inline Tensor to_host(const Tensor& tensor) {
  const torch::stable::Device host(torch::headeronly::DeviceType::CPU);
  return tensor.is_cpu() ? tensor : torch::stable::to(tensor, host);
}

inline Tensor empty(const Tensor& like, const Shape& shape, Dtype dtype) {
  return torch::stable::new_empty(like, shape, dtype);
}

inline Tensor zeros(const Tensor& like, const Shape& shape, Dtype dtype) {
  return torch::stable::new_zeros(like, shape, dtype);
}

#endif

using OptionalTensor = std::optional<Tensor>;

inline Tensor dense(const Tensor& tensor) { return dense(tensor, tensor.scalar_type()); }

inline OptionalTensor dense(const OptionalTensor& tensor, Dtype dtype) {
  return tensor ? OptionalTensor(dense(*tensor, dtype)) : std::nullopt;
}

inline Shape shape_of(const Tensor& tensor) { return tensor.sizes().vec(); }

// The dtype that arithmetic on this tensor is done in.
inline Dtype wide_dtype(const Tensor& tensor) {
  return tensor.scalar_type() == Dtype::Double ? Dtype::Double : Dtype::Float;
}

template <class T>
const T* reading(const Tensor& tensor) {
  return static_cast<const T*>(tensor.const_data_ptr());
}

template <class T>
const T* reading(const OptionalTensor& tensor) {
  return tensor ? reading<T>(*tensor) : nullptr;
}

template <class T>
T* writing(const Tensor& tensor) {
  return static_cast<T*>(tensor.mutable_data_ptr());
}

// Calls `run` with a zero of the C++ type of a floating dtype.
template <class Run>
auto with_type(Dtype dtype, Run run) {
  if (dtype == Dtype::Half) return run(torch::headeronly::Half{});
  if (dtype == Dtype::BFloat16) return run(torch::headeronly::BFloat16{});
  return dtype == Dtype::Double ? run(double{}) : run(float{});
}

// The same for `wide_dtype(tensor)`.
template <class Run>
auto with_wide_type(const Tensor& tensor, Run run) {
  return tensor.scalar_type() == Dtype::Double ? run(double{}) : run(float{});
}

}  // namespace backport_ops
