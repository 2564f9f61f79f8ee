#include "cpu/vector_math.h"

#include "common/focal_loss.h"
#include "cpu/parallel.h"

namespace backport_ops {
namespace {

// The arguments of a loss as dense arrays of float or double.
template <class T>
class Rows {
 public:
  Rows(const Tensor& input, const Tensor& target, const OptionalTensor& weight)
      : count(input.size(0)),
        classes(input.size(1)),
        input_(dense(input, wide_dtype(input))),
        target_(dense(target)),
        weight_(dense(weight, wide_dtype(input))) {}

  // Calls `run(row, logits, label, weight)` for each row.
  template <class Run>
  void each(Run run) const {
    const T* logits = reading<T>(input_);
    const int64_t* labels = reading<int64_t>(target_);
    const T* weights = reading<T>(weight_);
    parallel_each(count, classes * 4, [&](int64_t row) {
      const int64_t label = labels[row];
      run(row, logits + row * classes, label, weights && label >= 0 ? weights[label] : T(1));
    });
  }

  const int64_t count, classes;

 private:
  Tensor input_, target_;
  OptionalTensor weight_;
};

// Both sigmoid passes treat a whole row as negatives, which vectorises, and then redo its target.
Tensor sigmoid_forward(const Tensor& input, const Tensor& target, const OptionalTensor& weight,
                       double gamma, double alpha) {
  check_focal_loss(Focal::kSigmoid, input, target, weight);
  const Tensor output = empty(input, shape_of(input), wide_dtype(input));
  with_wide_type(input, [&]<class T>(T) {
    const Rows<T> rows(input, target, weight);
    const SigmoidFocal<T> focal{T(gamma), T(alpha)};
    const int64_t classes = rows.classes;
    T* losses = writing<T>(output);
    rows.each([=](int64_t row, const T* logit, int64_t label, T scale) {
      T* loss = losses + row * classes;
#pragma omp simd
      for (int64_t c = 0; c < classes; ++c) loss[c] = scale * focal.loss(logit[c], false);
      if (label >= 0 && label < classes) loss[label] = scale * focal.loss(logit[label], true);
    });
  });
  return dense(output, input.scalar_type());
}

Tensor sigmoid_backward(const Tensor& grad, const Tensor& input, const Tensor& target,
                        const OptionalTensor& weight, double gamma, double alpha) {
  check_focal_loss(Focal::kSigmoid, input, target, weight, grad);
  const Tensor incoming = dense(grad, wide_dtype(input));
  const Tensor output = empty(input, shape_of(input), wide_dtype(input));
  with_wide_type(input, [&]<class T>(T) {
    const Rows<T> rows(input, target, weight);
    const SigmoidFocal<T> focal{T(gamma), T(alpha)};
    const int64_t classes = rows.classes;
    const T* grads = reading<T>(incoming);
    T* results = writing<T>(output);
    rows.each([=](int64_t row, const T* logit, int64_t label, T scale) {
      const T* from = grads + row * classes;
      T* to = results + row * classes;
#pragma omp simd
      for (int64_t c = 0; c < classes; ++c) to[c] = from[c] * scale * focal.slope(logit[c], false);
      if (label >= 0 && label < classes) {
        to[label] = from[label] * scale * focal.slope(logit[label], true);
      }
    });
  });
  return dense(output, input.scalar_type());
}

// Leaves exp(logit - largest) in `powers`, with a zero at the label.
template <class T>
SoftmaxAnswer<T> softmax_row(const T* logit, int64_t classes, int64_t label, T* powers) {
  T largest = logit[0], others = 0;
#pragma omp simd reduction(max : largest)
  for (int64_t c = 0; c < classes; ++c) largest = larger(largest, logit[c]);
#pragma omp simd
  for (int64_t c = 0; c < classes; ++c) powers[c] = std::exp(logit[c] - largest);
  powers[label] = 0;
#pragma omp simd reduction(+ : others)
  for (int64_t c = 0; c < classes; ++c) others += powers[c];
  return {logit[label] - largest, others};
}

Tensor softmax_forward(const Tensor& input, const Tensor& target, const OptionalTensor& weight,
                       double gamma, double alpha) {
  check_focal_loss(Focal::kSoftmax, input, target, weight);
  const Tensor output = zeros(input, {input.size(0)}, wide_dtype(input));
  with_wide_type(input, [&]<class T>(T) {
    const Rows<T> rows(input, target, weight);
    const SoftmaxFocal<T> focal{T(gamma), T(alpha)};
    T* losses = writing<T>(output);
    rows.each([&](int64_t row, const T* logit, int64_t label, T scale) {
      if (label < 0) return;
      thread_local std::vector<T> powers;
      powers.resize(rows.classes);
      losses[row] = scale * focal.loss(softmax_row(logit, rows.classes, label, powers.data()));
    });
  });
  return dense(output, input.scalar_type());
}

Tensor softmax_backward(const Tensor& grad, const Tensor& input, const Tensor& target,
                        const OptionalTensor& weight, double gamma, double alpha) {
  check_focal_loss(Focal::kSoftmax, input, target, weight, grad);
  const Tensor incoming = dense(grad, wide_dtype(input));
  const Tensor output = empty(input, shape_of(input), wide_dtype(input));
  with_wide_type(input, [&]<class T>(T) {
    const Rows<T> rows(input, target, weight);
    const SoftmaxFocal<T> focal{T(gamma), T(alpha)};
    const int64_t classes = rows.classes;
    const T* grads = reading<T>(incoming);
    T* results = writing<T>(output);
    rows.each([=](int64_t row, const T* logit, int64_t label, T scale) {
      T* to = results + row * classes;
      if (label < 0) {
        std::fill_n(to, classes, T(0));
        return;
      }
      const SoftmaxAnswer<T> answer = softmax_row(logit, classes, label, to);
      const T factor = grads[row] * scale * focal.slope_factor(answer);
      const T per_power = factor / answer.total;
      for (int64_t c = 0; c < classes; ++c) to[c] *= per_power;
      to[label] = -factor * answer.wrong;
    });
  });
  return dense(output, input.scalar_type());
}

}  // namespace

STABLE_TORCH_LIBRARY_IMPL(backport_ops, CPU, library) {
  library.impl("sigmoid_focal_loss", TORCH_BOX(&sigmoid_forward));
  library.impl("sigmoid_focal_loss_backward", TORCH_BOX(&sigmoid_backward));
  library.impl("softmax_focal_loss", TORCH_BOX(&softmax_forward));
  library.impl("softmax_focal_loss_backward", TORCH_BOX(&softmax_backward));
}

}  // namespace backport_ops
