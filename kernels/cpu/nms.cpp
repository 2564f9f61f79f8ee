// A candidate is tested against the boxes kept so far, which are stored by coordinate so that the
// test vectorises. Candidates go in batches: all of a batch meet the earlier batches' boxes in
// parallel, and only its survivors meet each other in order.
#include "common/nms.h"

#include "common/aten.h"
#include "cpu/parallel.h"

namespace backport_ops {
namespace {

constexpr int64_t kBatch = 256;
constexpr int64_t kTestsBetweenExits = 64;

template <class T>
class KeptBoxes {
 public:
  int64_t size() const { return x1_.size(); }

  void add(const Box<T>& box) {
    x1_.push_back(box.x1);
    y1_.push_back(box.y1);
    x2_.push_back(box.x2);
    y2_.push_back(box.y2);
  }

  // Whether any kept box from `first` on suppresses `box`.
  bool suppress(const Box<T> box, int64_t first, const OverlapRule<T> rule) const {
    const T *x1 = x1_.data(), *y1 = y1_.data(), *x2 = x2_.data(), *y2 = y2_.data();
    for (int64_t begin = first; begin < size(); begin += kTestsBetweenExits) {
      const int64_t end = smaller(begin + kTestsBetweenExits, size());
      int hits = 0;
#pragma omp simd reduction(+ : hits)
      for (int64_t i = begin; i < end; ++i) {
        hits += rule.suppresses({x1[i], y1[i], x2[i], y2[i]}, box);
      }
      if (hits) return true;
    }
    return false;
  }

 private:
  std::vector<T> x1_, y1_, x2_, y2_;
};

template <class T>
std::vector<int64_t> select_boxes(const Box<T>* boxes, const int64_t* order, int64_t count,
                                  OverlapRule<T> rule, int64_t limit) {
  KeptBoxes<T> kept;
  std::vector<int64_t> indices;
  for (int64_t first = 0; first < count && kept.size() < limit; first += kBatch) {
    const int64_t size = smaller(kBatch, count - first);
    const int64_t kept_before = kept.size();
    bool suppressed[kBatch];
    parallel_each(size, kept_before, [&](int64_t i) {
      suppressed[i] = kept.suppress(boxes[order[first + i]], 0, rule);
    });
    for (int64_t i = 0; i < size && kept.size() < limit; ++i) {
      const int64_t index = order[first + i];
      if (suppressed[i] || kept.suppress(boxes[index], kept_before, rule)) continue;
      kept.add(boxes[index]);
      indices.push_back(index);
    }
  }
  return indices;
}

Tensor nms(const Tensor& boxes, const Tensor& scores, double iou_threshold, int64_t offset,
           double score_threshold, int64_t max_num) {
  check_nms(boxes, scores, offset);
  const auto sorted = aten::sort_descending(dense(scores));
  const Candidates candidates = find_candidates(sorted[0], score_threshold);
  const int64_t* order = reading<int64_t>(sorted[1]) + candidates.first;
  const Tensor corners = dense(boxes, wide_dtype(boxes));
  const auto kept = with_wide_type(boxes, [&]<class T>(T) {
    const OverlapRule<T> rule{T(iou_threshold), T(offset)};
    return select_boxes(reading<Box<T>>(corners), order, candidates.count, rule,
                        most_kept(candidates.count, max_num));
  });
  return aten::upload(kept, boxes);
}

}  // namespace

STABLE_TORCH_LIBRARY_IMPL(backport_ops, CPU, library) { library.impl("nms", TORCH_BOX(&nms)); }

}  // namespace backport_ops
