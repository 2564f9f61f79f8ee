// Active rotating filters (Zhou et al., 2017): each filter is copied once per rotation, with its
// entries moved to the places that `indices` gives, counted from 1.
#pragma once

#include "common/checks.h"
#include "common/scalar.h"

namespace backport_ops {

struct FilterShape {
  int64_t outputs, inputs, orientations, height, width, rotations;

  HOST_DEVICE int64_t entries() const { return orientations * height * width; }

  HOST_DEVICE int64_t filter_start(int64_t output, int64_t input) const {
    return (output * inputs + input) * entries();
  }

  HOST_DEVICE int64_t rotated_start(int64_t output, int64_t rotation, int64_t input) const {
    return ((output * rotations + rotation) * inputs + input) * entries();
  }

  Shape filter_shape() const { return {outputs, inputs, orientations, height, width}; }
  Shape rotated_shape() const {
    return {outputs * rotations, inputs * orientations, height, width};
  }
};

// `table` holds, for each rotation and each entry of the result, the entry to read, or -1. Both
// passes gather, so neither has a race.
struct Rotations {
  FilterShape shape;
  std::vector<int64_t> table;
};

template <class T>
HOST_DEVICE T entry_or_zero(const T* filter, int64_t entry) {
  return entry < 0 ? T(0) : filter[entry];
}

template <class T>
HOST_DEVICE T sum_over_rotations(const FilterShape& shape, const int64_t* table, const T* grads,
                                 int64_t output, int64_t input, int64_t entry) {
  Wide<T> sum = 0;
  for (int64_t rotation = 0; rotation < shape.rotations; ++rotation) {
    sum += Wide<T>(entry_or_zero(grads + shape.rotated_start(output, rotation, input),
                                 table[rotation * shape.entries() + entry]));
  }
  return sum;
}

// `values` is the input, or in the backward pass the output's gradient.
inline Rotations check_active_rotated_filter(const Tensor& values, const Tensor& indices,
                                             bool backward) {
  const char* name = backward ? "grad" : "input";
  const Checks check("active_rotated_filter", name, values);
  check.floats(name, values, Shape(backward ? 4 : 5, kAnySize));
  const Dtype index_type = indices.scalar_type() == Dtype::Long ? Dtype::Long : Dtype::Int;
  check.typed("indices", indices, Shape(4, kAnySize), index_type);
  const Shape sizes = shape_of(indices);
  check.that(indices.numel() > 0, "indices is empty: its shape is ", shape_text(sizes));
  const FilterShape shape{values.size(0) / (backward ? sizes[3] : 1),
                          values.size(1) / (backward ? sizes[0] : 1),
                          sizes[0],
                          sizes[1],
                          sizes[2],
                          sizes[3]};
  check.shape(name, values, backward ? shape.rotated_shape() : shape.filter_shape());

  const Tensor host = dense(to_host(indices), Dtype::Long);
  const int64_t* places = reading<int64_t>(host);
  const int64_t entries = shape.entries();
  // Where two entries are sent to one place, the later one stays.
  std::vector<int64_t> sources(shape.rotations * entries, -1);
  for (int64_t i = 0; i < entries * shape.rotations; ++i) {
    check.index(places[i] >= 1 && places[i] <= entries, "indices holds ", places[i],
                ", but a filter's entries are numbered 1 to ", entries);
    sources[i % shape.rotations * entries + places[i] - 1] = i / shape.rotations;
  }
  if (!backward) return {shape, sources};
  std::vector<int64_t> destinations(sources.size(), -1);
  for (int64_t i = 0; i < entries * shape.rotations; ++i) {
    if (sources[i] >= 0) destinations[i / entries * entries + sources[i]] = i % entries;
  }
  return {shape, destinations};
}

}  // namespace backport_ops
