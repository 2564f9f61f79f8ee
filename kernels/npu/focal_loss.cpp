// The operators take one-hot targets and weigh by element. They are given weights and incoming
// gradients of one, and both are applied afterwards, by row.
#include "common/focal_loss.h"

#include "npu/cann.h"

namespace backport_ops {
namespace {

// Unlike torch's one_hot, this gives a row of zeros for a label that is no class.
Tensor mark_targets(const Tensor& target, int64_t classes) {
  const Tensor each_class = empty(target, {classes}, Dtype::Long).fill_(1).cumsum(0).sub(1);
  return target.unsqueeze(1).eq(each_class).to(Dtype::Int);
}

Tensor weigh_rows(const Tensor& rows, const Tensor& target, const OptionalTensor& weight) {
  if (!weight) return rows;
  return rows.mul(as_float(*weight).index_select(0, target.clamp_min(0)).unsqueeze(1));
}

Tensor run_loss(const char* name, const Tensor& pred, const Tensor& hot, float gamma, float alpha) {
  const Tensor loss = empty(pred, shape_of(pred), Dtype::Float);
  CannCall(name)
      .input("pred", pred)
      .input("target", hot)
      .input("weight", pred.new_ones(pred.sizes()))
      .output("y", loss)
      .attribute("gamma", gamma)
      .attribute("alpha", alpha)
      .attribute("reduction", "none")
      .run();
  return loss;
}

Tensor run_grad(const char* name, const Tensor& pred, const Tensor& hot, float gamma, float alpha) {
  const Tensor ones = pred.new_ones(pred.sizes());
  const Tensor slope = empty(pred, shape_of(pred), Dtype::Float);
  CannCall(name)
      .input("pred", pred)
      .input("target", hot)
      .input("dout", ones)
      .input("weight", ones)
      .output("grad", slope)
      .attribute("alpha", alpha)
      .attribute("gamma", gamma)
      .attribute("reduction", "none")
      .run();
  return slope;
}

Tensor sigmoid_forward(const Tensor& input, const Tensor& target, const OptionalTensor& weight,
                       double gamma, double alpha) {
  check_focal_loss(Focal::kSigmoid, input, target, weight);
  const c10::DeviceGuard guard(input.device());
  if (input.numel() == 0) return input.new_zeros(input.sizes());
  const Tensor hot = mark_targets(target, input.size(1));
  const Tensor loss = run_loss("SigmoidFocalLoss", as_float(input), hot, gamma, alpha);
  return dense(weigh_rows(loss, target, weight), input.scalar_type());
}

Tensor sigmoid_backward(const Tensor& grad, const Tensor& input, const Tensor& target,
                        const OptionalTensor& weight, double gamma, double alpha) {
  check_focal_loss(Focal::kSigmoid, input, target, weight, grad);
  const c10::DeviceGuard guard(input.device());
  if (input.numel() == 0) return input.new_zeros(input.sizes());
  // This operator alone marks the target with 0 and the other classes with 1.
  const Tensor cold = mark_targets(target, input.size(1)).eq(0).to(Dtype::Int);
  const Tensor slope = run_grad("SigmoidFocalLossGrad", as_float(input), cold, gamma, alpha);
  return dense(weigh_rows(slope.mul(grad), target, weight), input.scalar_type());
}

// The softmax operators take probabilities, and repeat a row's loss in each of its columns.
Tensor softmax_forward(const Tensor& input, const Tensor& target, const OptionalTensor& weight,
                       double gamma, double alpha) {
  check_focal_loss(Focal::kSoftmax, input, target, weight);
  const c10::DeviceGuard guard(input.device());
  if (input.numel() == 0) return input.new_zeros({input.size(0)});
  const Tensor hot = mark_targets(target.clamp_min(0), input.size(1));
  const Tensor loss = run_loss("SoftmaxFocalLoss", as_float(input).softmax(1), hot, gamma, alpha);
  const Tensor weighed = weigh_rows(loss.narrow(1, 0, 1), target, weight).squeeze(1);
  return dense(weighed.masked_fill(target.lt(0), 0), input.scalar_type());
}

Tensor softmax_backward(const Tensor& grad, const Tensor& input, const Tensor& target,
                        const OptionalTensor& weight, double gamma, double alpha) {
  check_focal_loss(Focal::kSoftmax, input, target, weight, grad);
  const c10::DeviceGuard guard(input.device());
  if (input.numel() == 0) return input.new_zeros(input.sizes());
  const Tensor hot = mark_targets(target.clamp_min(0), input.size(1));
  const Tensor slope =
      run_grad("SoftmaxFocalLossGrad", as_float(input).softmax(1), hot, gamma, alpha);
  const Tensor weighed = weigh_rows(slope.mul(grad.unsqueeze(1)), target, weight);
  return dense(weighed.masked_fill(target.lt(0).unsqueeze(1), 0), input.scalar_type());
}

}  // namespace

TORCH_LIBRARY_IMPL(backport_ops, PrivateUse1, library) {
  library.impl("sigmoid_focal_loss", &sigmoid_forward);
  library.impl("sigmoid_focal_loss_backward", &sigmoid_backward);
  library.impl("softmax_focal_loss", &softmax_forward);
  library.impl("softmax_focal_loss_backward", &softmax_backward);
}

}  // namespace backport_ops
