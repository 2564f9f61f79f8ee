// Takes the place of kernels/npu/cann.cpp: hands each call to Python instead of to torch_npu.
#include <ATen/core/dispatch/Dispatcher.h>

#include <sstream>

#include "npu/cann.h"

namespace backport_ops {
namespace {

// Writes an attribute as JSON: its CANN type, then its value.
struct Describe {
  std::ostream& json;

  void operator()(bool value) const { json << "\"bool\", " << (value ? "true" : "false"); }
  void operator()(int64_t value) const { json << "\"int\", " << value; }
  void operator()(float value) const { json << "\"float\", " << static_cast<double>(value); }
  void operator()(const std::string& value) const { json << "\"string\", \"" << value << '"'; }
  void operator()(const Shape& value) const { json << "\"listint\", " << Ints(value); }
};

}  // namespace

std::string CannCall::chip() {
  torch::jit::Stack stack;
  c10::Dispatcher::singleton().findSchemaOrThrow("cann::chip", "").callBoxed(stack);
  return stack[0].toStringRef();
}

void CannCall::submit() {
  std::vector<std::string> names;
  c10::List<OptionalTensor> inputs;
  std::vector<Tensor> outputs;
  for (const auto& [name, tensor] : inputs_) {
    names.push_back(name);
    inputs.push_back(tensor);
  }
  for (const auto& [name, tensor] : outputs_) {
    names.push_back(name);
    outputs.push_back(tensor);
  }
  std::ostringstream json;
  json.precision(17);
  const char* separator = "";
  for (const auto& [name, value] : attributes_) {
    json << std::exchange(separator, ", ") << '"' << name << "\": [";
    std::visit(Describe{json}, value);
    json << ']';
  }
  torch::jit::Stack stack{name_, names, inputs, outputs, "{" + json.str() + "}"};
  c10::Dispatcher::singleton().findSchemaOrThrow("cann::run", "").callBoxed(stack);
}

}  // namespace backport_ops
