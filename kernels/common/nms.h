// Non-maximum suppression: when one box suppresses another, and which boxes take part.
#pragma once

#include "common/checks.h"
#include "common/scalar.h"

namespace backport_ops {

template <class T>
struct Box {
  T x1, y1, x2, y2;
};

template <class T>
struct OverlapRule {
  T iou_threshold;
  T offset;

  HOST_DEVICE T area(const Box<T>& box) const {
    return (box.x2 - box.x1 + offset) * (box.y2 - box.y1 + offset);
  }

  HOST_DEVICE bool suppresses(const Box<T>& kept, const Box<T>& box) const {
    const T width = larger(smaller(kept.x2, box.x2) - larger(kept.x1, box.x1) + offset, T(0));
    const T height = larger(smaller(kept.y2, box.y2) - larger(kept.y1, box.y1) + offset, T(0));
    const T intersection = width * height;
    const T iou = intersection / (area(kept) + area(box) - intersection);
    return iou > iou_threshold;
  }
};

inline void check_nms(const Tensor& boxes, const Tensor& scores, int64_t offset) {
  const Checks check("nms", "boxes", boxes);
  check.floats("boxes", boxes, {kAnySize, 4});
  check.floats("scores", scores, {boxes.size(0)});
  check.that(offset == 0 || offset == 1, "offset must be 0 or 1, got ", offset);
}

// The run of descending scores that passes the threshold: NaN sorts first, and does not pass.
struct Candidates {
  int64_t first, count;
};

inline Candidates find_candidates(const Tensor& sorted_scores, double score_threshold) {
  const int64_t total = sorted_scores.size(0);
  if (!(score_threshold > 0)) return {0, total};
  const Tensor host = dense(to_host(sorted_scores), wide_dtype(sorted_scores));
  return with_wide_type(host, [&]<class T>(T) {
    const T* score = reading<T>(host);
    int64_t first = 0;
    while (first < total && std::isnan(score[first])) ++first;
    int64_t end = first;
    while (end < total && score[end] > T(score_threshold)) ++end;
    return Candidates{first, end - first};
  });
}

inline int64_t most_kept(int64_t count, int64_t max_num) {
  return max_num > 0 ? smaller(count, max_num) : count;
}

}  // namespace backport_ops
