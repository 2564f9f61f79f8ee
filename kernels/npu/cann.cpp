// Every adapter reaches torch_npu through this file, which must be built with any of them.
// torch_npu's headers pull in all of ATen, so they are compiled once, here.
#include "npu/cann.h"

#include <acl/acl_base.h>
#include <torch_npu/csrc/framework/OpCommand.h>

namespace backport_ops {

std::string CannCall::chip() {
  const char* name = aclrtGetSocName();
  return name ? name : "a chip that CANN cannot name";
}

void CannCall::submit() {
  at_npu::native::OpCommand command;
  command.Name(name_);
  for (const auto& [name, tensor] : inputs_) {
    tensor ? command.Input(*tensor, name) : command.Input();
  }
  for (auto& [name, tensor] : outputs_) command.Output(tensor, name);
  for (const auto& attribute : attributes_) {
    std::visit([&](const auto& value) { command.Attr(attribute.first, value); }, attribute.second);
  }
  command.Run();
}

}  // namespace backport_ops
