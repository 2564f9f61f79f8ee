// Conversions to integers, in CUDA's four ways to round.
#pragma once

#include <math.h>

#include <limits>

namespace emulator {

template <class Integer>
Integer saturated(double x) {
  using Limits = std::numeric_limits<Integer>;
  if (x != x) return 0;
  return x <= Limits::min() ? Limits::min() : x >= Limits::max() ? Limits::max() : Integer(x);
}

template <class Number>
double widened(Number x) {
  if constexpr (std::numeric_limits<Number>::is_specialized) return x;
  else return x.value();
}

}  // namespace emulator

#define EMULATOR_ROUNDING(name, To, From, round) \
  inline To name(From x) { return emulator::saturated<To>(round(emulator::widened(x))); }
#define EMULATOR_ROUNDINGS(name, To, From)          \
  EMULATOR_ROUNDING(name##_rn, To, From, nearbyint) \
  EMULATOR_ROUNDING(name##_rz, To, From, trunc)     \
  EMULATOR_ROUNDING(name##_rd, To, From, floor)     \
  EMULATOR_ROUNDING(name##_ru, To, From, ceil)
