// Boxes are sorted by score and taken in stripes, which keeps memory linear in their number. For
// a stripe, one kernel marks in bits which later boxes each box would suppress, and a single block
// then walks the stripe in order.
#include "common/aten.h"
#include "common/nms.h"
#include "cuda/launch.cuh"

namespace backport_ops {
namespace {

using Bits = unsigned long long;
constexpr int64_t kBits = 64;
constexpr int64_t kStripe = 64 * kBits;

struct Stripe {
  int64_t first, rows;
  int64_t words;  // in a row of `overlaps`, and in `removed`
  Bits* overlaps;
  Bits* removed;
};

template <class T>
void mark_overlaps(const Tensor& sorted_boxes, Stripe stripe, OverlapRule<T> rule) {
  const Box<T>* boxes = reading<Box<T>>(sorted_boxes);
  const int64_t count = sorted_boxes.size(0);
  const int64_t first_word = stripe.first / kBits;
  launch_each(sorted_boxes, stripe.rows * (stripe.words - first_word), [=] __device__(int64_t i) {
    const int64_t row = i % stripe.rows, word = first_word + i / stripe.rows;
    const int64_t own = stripe.first + row;
    const Box<T> box = boxes[own];
    const int64_t end = smaller((word + 1) * kBits, count);
    Bits bits = 0;
    for (int64_t other = larger(word * kBits, own + 1); other < end; ++other) {
      bits |= Bits{rule.suppresses(box, boxes[other])} << (other % kBits);
    }
    stripe.overlaps[row * stripe.words + word] = bits;
  });
}

__global__ void __launch_bounds__(kThreads)
    walk_stripe(Stripe stripe, const int64_t* order, int64_t* kept, int64_t* kept_count) {
  __shared__ Bits within_word[kBits];
  __shared__ Bits survivors;
  for (int64_t row = 0; row < stripe.rows; row += kBits) {
    const int64_t word = (stripe.first + row) / kBits;
    const int64_t size = smaller(int64_t{kBits}, stripe.rows - row);
    const Bits* overlaps = stripe.overlaps + row * stripe.words;
    if (threadIdx.x < size) within_word[threadIdx.x] = overlaps[threadIdx.x * stripe.words + word];
    __syncthreads();
    if (threadIdx.x == 0) {
      Bits removed = stripe.removed[word];
      int64_t count = *kept_count;
      for (int64_t bit = 0; bit < size; ++bit) {
        if (removed >> bit & 1) continue;
        removed |= within_word[bit];
        kept[count++] = order[word * kBits + bit];
      }
      *kept_count = count;
      survivors = ~removed;
    }
    __syncthreads();
    for (int64_t later = word + 1 + threadIdx.x; later < stripe.words; later += kThreads) {
      Bits removed = stripe.removed[later];
      for (int64_t bit = 0; bit < size; ++bit) {
        if (survivors >> bit & 1) removed |= overlaps[bit * stripe.words + later];
      }
      stripe.removed[later] = removed;
    }
    __syncthreads();
  }
}

Tensor nms(const Tensor& boxes, const Tensor& scores, double iou_threshold, int64_t offset,
           double score_threshold, int64_t max_num) {
  check_nms(boxes, scores, offset);
  auto sorted = aten::sort_descending(dense(scores));
  const Candidates candidates = find_candidates(sorted[0], score_threshold);
  const int64_t count = candidates.count, words = ceil_div(count, kBits);
  const Tensor order = aten::narrow(sorted[1], 0, candidates.first, count);
  const Tensor sorted_boxes = dense(aten::index_rows(boxes, order), wide_dtype(boxes));

  const Tensor overlaps = empty(boxes, {smaller(count, kStripe), words}, Dtype::Long);
  const Tensor removed = zeros(boxes, {words}, Dtype::Long);
  const Tensor kept_count = zeros(boxes, {1}, Dtype::Long);
  Tensor kept = empty(boxes, {count}, Dtype::Long);
  for (int64_t first = 0; first < count; first += kStripe) {
    const Stripe stripe{first, smaller(kStripe, count - first), words, writing<Bits>(overlaps),
                        writing<Bits>(removed)};
    with_wide_type(boxes, [&]<class T>(T) {
      mark_overlaps<T>(sorted_boxes, stripe, {T(iou_threshold), T(offset)});
    });
    Launcher(boxes).run(walk_stripe, 1, stripe, reading<int64_t>(order), writing<int64_t>(kept),
                        writing<int64_t>(kept_count));
  }
  const int64_t found = *reading<int64_t>(to_host(kept_count));
  return torch::stable::clone(aten::narrow(kept, 0, 0, most_kept(found, max_num)));
}

}  // namespace

STABLE_TORCH_LIBRARY_IMPL(backport_ops, CUDA, library) { library.impl("nms", TORCH_BOX(&nms)); }

}  // namespace backport_ops
