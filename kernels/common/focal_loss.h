// Focal loss: -alpha (1 - p)^gamma log p, where p is the probability of the right answer.
// It is computed from logits, so it stays accurate where p rounds to 0 or 1.
#pragma once

#include "common/checks.h"
#include "common/scalar.h"

namespace backport_ops {

// log(1 + x) through log, which has a vector form; the second term restores what 1 + x rounded off.
template <class T>
HOST_DEVICE T log_one_plus(T x) {
  const T sum = 1 + x;
  return std::log(sum) + (x - (sum - 1)) / sum;
}

// One yes-or-no answer. `margin` is the logit, negated if the right answer is no.
template <class T>
struct BinaryAnswer {
  T right, wrong;          // p and 1 - p
  T log_right, log_wrong;  // their logarithms

  HOST_DEVICE explicit BinaryAnswer(T margin) {
    const T odds = std::exp(-std::abs(margin));
    const T likelier = 1 / (1 + odds), log_likelier = -log_one_plus(odds);
    right = margin > 0 ? likelier : odds * likelier;
    wrong = margin > 0 ? odds * likelier : likelier;
    log_right = log_likelier + smaller(margin, T(0));
    log_wrong = log_likelier - larger(margin, T(0));
  }
};

template <class T>
struct SigmoidFocal {
  T gamma, alpha;

  HOST_DEVICE T balance(bool is_target) const { return is_target ? alpha : 1 - alpha; }

  HOST_DEVICE T loss(T logit, bool is_target) const {
    const BinaryAnswer<T> answer(is_target ? logit : -logit);
    const T focus = std::exp(gamma * answer.log_wrong);
    return -balance(is_target) * focus * answer.log_right;
  }

  // The derivative of the loss by the logit.
  HOST_DEVICE T slope(T logit, bool is_target) const {
    const BinaryAnswer<T> answer(is_target ? logit : -logit);
    const T focus = std::exp(gamma * answer.log_wrong);
    const T by_margin = focus * (gamma * answer.right * answer.log_right - answer.wrong);
    return balance(is_target) * (is_target ? by_margin : -by_margin);
  }
};

// One row of a softmax, from its target's logit less the row's largest, and the sum of
// exp(logit - largest) over the other classes.
template <class T>
struct SoftmaxAnswer {
  T total, right, wrong, log_right;

  HOST_DEVICE SoftmaxAnswer(T shifted_target, T others) {
    const T own = std::exp(shifted_target);
    total = own + others;
    right = own / total;
    wrong = others / total;
    log_right = shifted_target - log_one_plus((own - 1) + others);
  }
};

template <class T>
struct SoftmaxFocal {
  T gamma, alpha;

  HOST_DEVICE T loss(const SoftmaxAnswer<T>& answer) const {
    return -alpha * std::pow(answer.wrong, gamma) * answer.log_right;
  }

  // The derivative by logit c is this factor times (softmax[c] - [c is the target]).
  HOST_DEVICE T slope_factor(const SoftmaxAnswer<T>& answer) const {
    // log(p) / (1 - p) tends to -1 as p tends to 1.
    const T ratio = answer.wrong > 0 ? answer.log_right / answer.wrong : T(-1);
    return alpha * std::pow(answer.wrong, gamma) * (1 - gamma * answer.right * ratio);
  }
};

enum class Focal { kSigmoid, kSoftmax };

inline Shape focal_loss_shape(Focal kind, const Tensor& input) {
  return kind == Focal::kSigmoid ? shape_of(input) : Shape{input.size(0)};
}

// `grad` is given in the backward pass.
inline void check_focal_loss(Focal kind, const Tensor& input, const Tensor& target,
                             const OptionalTensor& weight, const OptionalTensor& grad = {}) {
  const bool sigmoid = kind == Focal::kSigmoid;
  const Checks check(sigmoid ? "sigmoid_focal_loss" : "softmax_focal_loss", "input", input);
  check.floats("input", input, {kAnySize, kAnySize});
  const int64_t rows = input.size(0), classes = input.size(1);
  check.typed("target", target, {rows}, Dtype::Long);
  if (weight) check.floats("weight", *weight, {classes});
  if (grad) check.alike("grad", *grad, focal_loss_shape(kind, input));

  const Tensor host = dense(to_host(target));
  const int64_t* label = reading<int64_t>(host);
  const int64_t last = sigmoid ? classes : classes - 1;
  const bool needs_class = sigmoid && weight.has_value();
  for (int64_t row = 0; row < rows; ++row) {
    check.index(label[row] <= last, "target[", row, "] is ", label[row], ", but input has ",
                classes, " classes");
    check.index(!needs_class || (label[row] >= 0 && label[row] < classes), "target[", row, "] is ",
                label[row], ", the background, which has no entry in weight");
  }
}

}  // namespace backport_ops
