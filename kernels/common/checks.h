// Argument checks that name what is wrong. They live beside the kernels, not in Python, so that a
// direct call of torch.ops.backport_ops is as safe as a call of the public function.
#pragma once

#include <sstream>
#include <stdexcept>
#include <string>

#include "common/tensor.h"

namespace backport_ops {

constexpr int64_t kAnySize = -1;
// The bound on sizes given as numbers, which keeps their products inside int64_t.
constexpr int64_t kLargestSetting = INT32_MAX;

template <class... Parts>
std::string join(const Parts&... parts) {
  std::ostringstream text;
  (text << ... << parts);
  return text.str();
}

inline std::string shape_text(const Shape& shape) {
  std::string text;
  for (const int64_t size : shape) {
    text += (text.empty() ? "" : ", ") + (size == kAnySize ? "*" : std::to_string(size));
  }
  return "(" + text + ")";
}

inline std::string dtype_text(Dtype dtype) {
  switch (dtype) {
    case Dtype::Half: return "float16";
    case Dtype::BFloat16: return "bfloat16";
    case Dtype::Float: return "float32";
    case Dtype::Double: return "float64";
    case Dtype::Bool: return "bool";
    case Dtype::Int: return "int32";
    case Dtype::Long: return "int64";
    default: return torch::headeronly::toString(dtype);
  }
}

inline std::string device_text(const Tensor& tensor) {
  if (tensor.is_cpu()) return "cpu";
  return join(tensor.is_cuda() ? "cuda:" : "npu:", int{tensor.device().index()});
}

// Python sees a failed check as ValueError, and a bad index as IndexError.
class Checks {
 public:
  // Every tensor must be on the device of `lead`.
  Checks(const char* op, const char* lead_name, const Tensor& lead)
      : op_(op), lead_name_(lead_name), lead_(lead) {}

  template <class... Parts>
  void that(bool holds, const Parts&... message) const {
    if (!holds) throw std::invalid_argument(join(op_, ": ", message...));
  }

  template <class... Parts>
  void index(bool holds, const Parts&... message) const {
    if (!holds) throw std::out_of_range(join(op_, ": ", message...));
  }

  void shape(const char* name, const Tensor& tensor, const Shape& wanted) const {
    const Shape found = shape_of(tensor);
    bool fits = found.size() == wanted.size();
    for (size_t i = 0; fits && i < found.size(); ++i) {
      fits = wanted[i] == kAnySize || wanted[i] == found[i];
    }
    if (!fits)
      that(false, name, " must have shape ", shape_text(wanted), ", got ", shape_text(found));
    if (!(tensor.device() == lead_.device())) {
      that(false, name, " is on ", device_text(tensor), " but ", lead_name_, " is on ",
           device_text(lead_));
    }
  }

  void floats(const char* name, const Tensor& tensor, const Shape& wanted) const {
    shape(name, tensor, wanted);
    const Dtype dtype = tensor.scalar_type();
#ifdef BACKPORT_OPS_NPU
    that(dtype != Dtype::Double, name, " is float64, which an NPU does not have");
#endif
    that(dtype == Dtype::Float || dtype == Dtype::Double || dtype == Dtype::Half ||
             dtype == Dtype::BFloat16,
         name, " must be float32, float64, float16 or bfloat16, got ", dtype_text(dtype));
  }

  void typed(const char* name, const Tensor& tensor, const Shape& wanted, Dtype dtype) const {
    shape(name, tensor, wanted);
    that(tensor.scalar_type() == dtype, name, " must be ", dtype_text(dtype), ", got ",
         dtype_text(tensor.scalar_type()));
  }

  // A tensor that must share the lead's dtype.
  void alike(const char* name, const Tensor& tensor, const Shape& wanted) const {
    typed(name, tensor, wanted, lead_.scalar_type());
  }

  void setting(const char* name, int64_t value, int64_t least) const {
    that(value >= least && value <= kLargestSetting, name, " must be between ", least, " and ",
         kLargestSetting, ", got ", value);
  }

  void settings(const char* name, Ints values, size_t count, int64_t least) const {
    that(values.size() == count, name, " must hold ", count, " numbers, got ", values.size());
    for (const int64_t value : values) setting(name, value, least);
  }

 private:
  const char* op_;
  const char* lead_name_;
  Tensor lead_;
};

}  // namespace backport_ops
