#include "common/focal_loss.h"
#include "cuda/launch.cuh"

namespace backport_ops {
namespace {

// Dense arguments. With `grad`, a pass gives the gradient of the logits; without, the loss.
struct Pass {
  Tensor input, target;
  OptionalTensor weight, grad;
  double gamma, alpha;
};

template <class T>
void sigmoid_pass(const Pass& pass, const Tensor& output) {
  using W = Wide<T>;
  const SigmoidFocal<W> focal{W(pass.gamma), W(pass.alpha)};
  const int64_t classes = pass.input.size(1);
  const T* logits = reading<T>(pass.input);
  const T* grads = reading<T>(pass.grad);
  const int64_t* labels = reading<int64_t>(pass.target);
  const W* weights = reading<W>(pass.weight);
  T* results = writing<T>(output);
  launch_each(output, output.numel(), [=] __device__(int64_t i) {
    const int64_t label = labels[i / classes];
    const bool is_target = label == i % classes;
    const W scale = weights ? weights[label] : W(1);
    results[i] = grads ? W(grads[i]) * scale * focal.slope(logits[i], is_target)
                       : scale * focal.loss(logits[i], is_target);
  });
}

// A warp per row. `output` starts as zeros, which rows without a label keep.
template <class T>
void softmax_pass(const Pass& pass, const Tensor& output) {
  using W = Wide<T>;
  const SoftmaxFocal<W> focal{W(pass.gamma), W(pass.alpha)};
  const int64_t classes = pass.input.size(1);
  const T* logits = reading<T>(pass.input);
  const T* grads = reading<T>(pass.grad);
  const int64_t* labels = reading<int64_t>(pass.target);
  const W* weights = reading<W>(pass.weight);
  T* results = writing<T>(output);
  launch_each(output, pass.input.size(0) * kWarp, [=] __device__(int64_t i) {
    const int64_t row = i / kWarp, lane = i % kWarp, label = labels[row];
    if (label < 0) return;
    const T* logit = logits + row * classes;
    W largest = logit[label], others = 0;
    for (int64_t c = lane; c < classes; c += kWarp) largest = larger(largest, W(logit[c]));
    largest = warp_max(largest);
    for (int64_t c = lane; c < classes; c += kWarp) {
      if (c != label) others += std::exp(W(logit[c]) - largest);
    }
    const SoftmaxAnswer<W> answer(W(logit[label]) - largest, warp_sum(others));
    const W scale = weights ? weights[label] : W(1);
    if (!grads) {
      if (lane == 0) results[row] = scale * focal.loss(answer);
      return;
    }
    const W factor = W(grads[row]) * scale * focal.slope_factor(answer);
    for (int64_t c = lane; c < classes; c += kWarp) {
      const W excess = c == label ? -answer.wrong : std::exp(W(logit[c]) - largest) / answer.total;
      results[row * classes + c] = factor * excess;
    }
  });
}

Tensor run_pass(Focal kind, const OptionalTensor& grad, const Tensor& input, const Tensor& target,
                const OptionalTensor& weight, double gamma, double alpha) {
  check_focal_loss(kind, input, target, weight, grad);
  const Dtype dtype = input.scalar_type();
  const Pass pass{dense(input),       dense(target), dense(weight, wide_dtype(input)),
                  dense(grad, dtype), gamma,         alpha};
  const bool sigmoid = kind == Focal::kSigmoid;
  const Shape shape = grad ? shape_of(input) : focal_loss_shape(kind, input);
  const Tensor output = sigmoid ? empty(input, shape, dtype) : zeros(input, shape, dtype);
  with_type(dtype, [&]<class T>(T) {
    sigmoid ? sigmoid_pass<T>(pass, output) : softmax_pass<T>(pass, output);
  });
  return output;
}

template <Focal kind>
Tensor forward(const Tensor& input, const Tensor& target, const OptionalTensor& weight,
               double gamma, double alpha) {
  return run_pass(kind, std::nullopt, input, target, weight, gamma, alpha);
}

template <Focal kind>
Tensor backward(const Tensor& grad, const Tensor& input, const Tensor& target,
                const OptionalTensor& weight, double gamma, double alpha) {
  return run_pass(kind, grad, input, target, weight, gamma, alpha);
}

}  // namespace

STABLE_TORCH_LIBRARY_IMPL(backport_ops, CUDA, library) {
  library.impl("sigmoid_focal_loss", TORCH_BOX(&forward<Focal::kSigmoid>));
  library.impl("sigmoid_focal_loss_backward", TORCH_BOX(&backward<Focal::kSigmoid>));
  library.impl("softmax_focal_loss", TORCH_BOX(&forward<Focal::kSoftmax>));
  library.impl("softmax_focal_loss_backward", TORCH_BOX(&backward<Focal::kSoftmax>));
}

}  // namespace backport_ops
