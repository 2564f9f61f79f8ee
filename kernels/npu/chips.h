// The chips that can run a CANN operator by its name (aclop, through torch_npu's OpCommand).
// Ascend 950 and later have only aclnn operators, which no adapter calls.
#pragma once

#include <c10/util/Exception.h>

#include <string_view>

namespace backport_ops {

// torch_npu knows this as IsAclnnOnly, but does not export it.
inline bool has_aclop(std::string_view chip) {
  // Ascend910_95 is an earlier name of Ascend 950.
  if (chip.starts_with("Ascend910_")) return chip.starts_with("Ascend910_93");
  return chip.starts_with("Ascend910") || chip.starts_with("Ascend310P") ||
         chip.starts_with("Ascend310B");
}

// Python sees a failure as NotImplementedError.
inline void check_chip(std::string_view chip, std::string_view operator_name) {
  TORCH_CHECK_NOT_IMPLEMENTED(
      has_aclop(chip), "this op cannot run on ", chip, ": it calls CANN's ", operator_name,
      " through aclop, which needs an Ascend 910, 910B, 910_93, 310P or 310B. Move the tensors "
      "to the CPU for this op.");
}

}  // namespace backport_ops
