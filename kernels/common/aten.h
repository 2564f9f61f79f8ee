// torch's own ops, for the CPU and CUDA kernels, which reach them through the stable ABI.
#pragma once

#include <algorithm>
#include <array>

#include "common/tensor.h"

namespace backport_ops::aten {

using torch::stable::narrow;
using torch::stable::reshape;
using torch::stable::transpose;

template <size_t Outputs, class... Arguments>
std::array<Tensor, Outputs> call(const char* name, const char* overload,
                                 const Arguments&... arguments) {
  StableIValue stack[] = {torch::stable::detail::from(arguments)...};
  TORCH_ERROR_CODE_CHECK(torch_call_dispatcher(name, overload, stack, TORCH_ABI_VERSION));
  std::array<Tensor, Outputs> outputs;
  for (size_t i = 0; i < Outputs; ++i) outputs[i] = torch::stable::detail::to<Tensor>(stack[i]);
  return outputs;
}

// Values and indices, largest first. Equal values keep their order, and NaN counts as largest.
inline std::array<Tensor, 2> sort_descending(const Tensor& values) {
  return call<2>("aten::sort", "stable", values, std::optional<bool>(true), int64_t{0}, true);
}

inline Tensor index_rows(const Tensor& tensor, const Tensor& rows) {
  return call<1>("aten::index_select", "", tensor, int64_t{0}, rows)[0];
}

inline Tensor permute(const Tensor& tensor, const Shape& order) {
  return call<1>("aten::permute", "", tensor, order)[0];
}

inline Tensor bmm(const Tensor& a, const Tensor& b) { return call<1>("aten::bmm", "", a, b)[0]; }

// The stable ABI has no addition, but its subtraction takes a factor.
inline Tensor add(const Tensor& a, const Tensor& b) { return torch::stable::subtract(a, b, -1.0); }

// (N, C, H, W) as a contiguous (N, H, W, C), where a pixel's channels are neighbours.
inline Tensor channels_last(const Tensor& image, Dtype dtype) {
  return dense(permute(image, {0, 2, 3, 1}), dtype);
}

inline Tensor channels_first(const Tensor& image, Dtype dtype) {
  return dense(permute(image, {0, 3, 1, 2}), dtype);
}

// A copy of `values` on the device of `like`.
inline Tensor upload(const std::vector<int64_t>& values, const Tensor& like) {
  const Tensor host = torch::stable::empty({static_cast<int64_t>(values.size())}, Dtype::Long,
                                           std::nullopt, torch::headeronly::DeviceType::CPU);
  std::copy(values.begin(), values.end(), writing<int64_t>(host));
  return like.is_cpu() ? host : torch::stable::to(host, like.device());
}

}  // namespace backport_ops::aten
