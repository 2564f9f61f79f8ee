// Loops over torch's own thread pool, so torch.set_num_threads applies.
#pragma once

#include "common/scalar.h"
#include "common/tensor.h"

namespace backport_ops {

// Calls `run(begin, end)` on parts of [0, count). `cost` is roughly the values that one item
// touches; a loop with too little work stays on the calling thread.
template <class Run>
void parallel_ranges(int64_t count, int64_t cost, const Run& run) {
  constexpr int64_t kWorthAThread = 16384;
  if (count > 0) {
    torch::stable::parallel_for(0, count, ceil_div(kWorthAThread, larger<int64_t>(cost, 1)), run);
  }
}

template <class Run>
void parallel_each(int64_t count, int64_t cost, const Run& run) {
  parallel_ranges(count, cost, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) run(i);
  });
}

// Splits channels between threads in whole cache lines. Each thread then owns what it adds to,
// which makes a scatter free of races and the same on every run.
template <class Run>
void parallel_channels(int64_t channels, int64_t cost, const Run& run) {
  constexpr int64_t kLine = 16;
  parallel_ranges(ceil_div(channels, kLine), cost * kLine, [&](int64_t begin, int64_t end) {
    run(begin * kLine, smaller(end * kLine, channels));
  });
}

}  // namespace backport_ops
