#include "common/masked_conv2d_gemm.h"
#include "cpu/parallel.h"

namespace backport_ops {
namespace {

// Calls `use(index in the patches, index in the image or -1)` for every value of the patches.
// A thread takes whole channels, so it owns what it writes on either side.
template <class Use>
void each_value(const Window& window, const Tensor& positions, Use use) {
  const int64_t count = positions.size(0), per_channel = window.taps() * count;
  const int64_t* position = reading<int64_t>(positions);
  std::vector<int64_t> sources(per_channel);
  for (int64_t tap = 0; tap < window.taps(); ++tap) {
    for (int64_t i = 0; i < count; ++i) {
      sources[tap * count + i] = source_index(window, position[i], tap);
    }
  }
  parallel_each(window.channels, per_channel, [&](int64_t channel) {
    const int64_t plane = channel * window.pixels(), first = channel * per_channel;
    const int64_t* source = sources.data();
    for (int64_t i = 0; i < per_channel; ++i)
      use(first + i, source[i] < 0 ? -1 : plane + source[i]);
  });
}

struct Cpu {
  static Dtype storage(const Tensor& tensor) { return wide_dtype(tensor); }

  static Tensor unfold(const Window& window, const Tensor& positions, const Tensor& image) {
    const Tensor patches =
        empty(image, {1, window.channels * window.taps(), positions.size(0)}, image.scalar_type());
    with_wide_type(image, [&]<class T>(T) {
      const T* from = reading<T>(image);
      T* to = writing<T>(patches);
      each_value(window, positions,
                 [=](int64_t i, int64_t source) { to[i] = source < 0 ? T(0) : from[source]; });
    });
    return patches;
  }

  static void fold(const Window& window, const Tensor& positions, const Tensor& patches,
                   const Tensor& sums) {
    with_wide_type(sums, [&]<class T>(T) {
      const T* from = reading<T>(patches);
      T* to = writing<T>(sums);
      each_value(window, positions, [=](int64_t i, int64_t source) {
        if (source >= 0) to[source] += from[i];
      });
    });
  }
};

}  // namespace

STABLE_TORCH_LIBRARY_IMPL(backport_ops, CPU, library) { register_masked_conv2d<Cpu>(library); }

}  // namespace backport_ops
