#include "cpu/vector_math.h"

#include <functional>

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

  // Calls `run(row, logits, label, weight)` for each row. Each thread calls a copy of its own.
  template <class Run>
  void each(const Run& run) const {
    const T* logits = reading<T>(input_);
    const int64_t* labels = reading<int64_t>(target_);
    const T* weights = reading<T>(weight_);
    parallel_ranges(count, classes * 4, [&](int64_t begin, int64_t end) {
      Run own = run;
      for (int64_t row = begin; row < end; ++row) {
        const int64_t label = labels[row];
        own(row, logits + row * classes, label, weights && label >= 0 ? weights[label] : T(1));
      }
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

// What a SoftmaxAnswer is made from.
template <class T>
struct RowSums {
  T shifted_target, others;

  SoftmaxAnswer<T> answer() const { return {shifted_target, others}; }
};

// The processor's own prefetching stops at the end of a page. A hint past the tensor is harmless.
inline void fetch_next_page(const void* row, int64_t bytes) {
  constexpr int64_t kLine = 64, kPage = 4096;
  const uintptr_t ahead = reinterpret_cast<uintptr_t>(row) + kPage;
  for (int64_t at = 0; at < smaller(bytes, kPage); at += kLine) {
    __builtin_prefetch(reinterpret_cast<const void*>(ahead + at));
  }
}

// Joins `values` in eight interleaved chains, which one vector holds. GCC's `omp simd` reduction
// goes through memory, which is slow where the count is no multiple of eight.
template <class T, class Join>
T fold(const T* values, int64_t count, T start, Join join) {
  T lane[8] = {start, start, start, start, start, start, start, start};
  int64_t i = 0;
  for (; i + 8 <= count; i += 8) {
#pragma omp simd
    for (int k = 0; k < 8; ++k) lane[k] = join(lane[k], values[i + k]);
  }
  T result = join(join(join(lane[0], lane[4]), join(lane[2], lane[6])),
                  join(join(lane[1], lane[5]), join(lane[3], lane[7])));
  for (; i < count; ++i) result = join(result, values[i]);
  return result;
}

template <class T>
ALSO_FOR_AVX512 void shifted_exp(const T* logit, int64_t classes, T shift, T* powers) {
#pragma omp simd
  for (int64_t c = 0; c < classes; ++c) powers[c] = std::exp(logit[c] - shift);
}

// Leaves exp(logit - largest) in `powers`, with a zero at the label.
template <class T>
RowSums<T> softmax_row(const T* logit, int64_t classes, int64_t label, T* powers) {
  fetch_next_page(logit, classes * sizeof(T));
  const T largest = fold(logit, classes, logit[0], [](T a, T b) { return larger(a, b); });
  shifted_exp(logit, classes, largest, powers);
  powers[label] = 0;
  const T others = fold(powers, classes, T(0), std::plus<T>());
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
    std::vector<RowSums<T>> sums(rows.count);
    rows.each([&, powers = std::vector<T>(rows.classes)](int64_t row, const T* logit, int64_t label,
                                                         T) mutable {
      if (label >= 0) sums[row] = softmax_row(logit, rows.classes, label, powers.data());
    });
    // A loss is a chain of slow calls. In a loop of their own, those of several rows overlap.
    rows.each([&](int64_t row, const T*, int64_t label, T scale) {
      if (label >= 0) losses[row] = scale * focal.loss(sums[row].answer());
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
      const SoftmaxAnswer<T> answer = softmax_row(logit, classes, label, to).answer();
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
