#include "common/nms.h"

#include "npu/cann.h"

namespace backport_ops {
namespace {

Tensor nms(const Tensor& boxes, const Tensor& scores, double iou_threshold, int64_t offset,
           double score_threshold, int64_t max_num) {
  check_nms(boxes, scores, offset);
  const c10::DeviceGuard guard(boxes.device());
  const auto [sorted_scores, all] = scores.sort(/*stable=*/true, /*dim=*/0, /*descending=*/true);
  const auto [first, count] = find_candidates(sorted_scores, score_threshold);
  const Tensor order = all.narrow(0, first, count);
  if (count == 0) return empty(boxes, {0}, Dtype::Long);

  // The operator is given ranks for scores. It would drop scores below its own threshold, and
  // does not say how it breaks ties.
  const Tensor ranks = empty(boxes, {count}, Dtype::Float).fill_(1).cumsum(0).flip(0);
  const int64_t limit = most_kept(count, max_num);
  const Tensor selected = empty(boxes, {limit}, Dtype::Int).fill_(-1);
  CannCall("NonMaxSuppressionV3")
      .input("boxes", as_float(boxes.index_select(0, order)))
      .input("scores", ranks)
      .input("max_output_size", empty(boxes, {}, Dtype::Int).fill_(limit))
      .input("iou_threshold", empty(boxes, {}, Dtype::Float).fill_(iou_threshold))
      .input("score_threshold", zeros(boxes, {}, Dtype::Float))
      .output("selected_indices", selected)
      .attribute("offset", offset)
      .run();
  return order.index_select(0, selected.masked_select(selected.ge(0)).to(Dtype::Long));
}

}  // namespace

TORCH_LIBRARY_IMPL(backport_ops, PrivateUse1, library) { library.impl("nms", &nms); }

}  // namespace backport_ops
