// The encoding of floats of 16 bits.
#pragma once

#include <math.h>

#include "bits.h"
#include "roundings.h"

namespace emulator {

template <int kFractionBits>
struct Narrow {
  static constexpr int kSign = 0x8000;
  static constexpr int kOne = 1 << kFractionBits;
  static constexpr int kInfinity = kSign - kOne;
  static constexpr int kLeastExponent = 2 - (1 << (14 - kFractionBits));

  // Rounds to the nearest value, and to an even one in a tie.
  static unsigned short encode(double value) {
    const int sign = signbit(value) ? kSign : 0;
    if (value != value) return kSign - 1;
    if (value == 0 || isinf(value)) return sign | (value == 0 ? 0 : kInfinity);
    const int exponent = ilogb(value) < kLeastExponent ? kLeastExponent : ilogb(value);
    // The leading one is added to the exponent's field, and so is a carry from rounding.
    const int bits = (exponent - kLeastExponent) * kOne +
                     int(nearbyint(ldexp(fabs(value), kFractionBits - exponent)));
    return sign | (bits < kInfinity ? bits : kInfinity);
  }

  // Rounds away from zero, or else towards it.
  static unsigned short encode(double value, bool away) {
    const unsigned short nearest = encode(value);
    const double size = fabs(decode(nearest));
    return nearest + (away && size < fabs(value)) - (!away && size > fabs(value));
  }

  static float decode(unsigned short bits) {
    const int size = bits & ~kSign, field = size / kOne, fraction = size % kOne;
    float value = size == kInfinity ? INFINITY : NAN;
    if (size < kInfinity) {
      const int exponent = kLeastExponent + (field ? field - 1 : 0);
      value = ldexpf(field ? kOne + fraction : fraction, exponent - kFractionBits);
    }
    return bits & kSign ? -value : value;
  }
};

}  // namespace emulator

// Defines the type T, the pair T2 and their functions. `word` is the type's name in conversions.
#define EMULATOR_NARROW_TYPE(T, T2, word, fraction_bits, CONVERSIONS)                      \
  struct T##_raw { unsigned short x; };                                                    \
  struct T {                                                                               \
    unsigned short bits;                                                                   \
    T() = default;                                                                         \
    constexpr T(T##_raw raw) : bits(raw.x) {}                                              \
    operator T##_raw() const { return {bits}; }                                            \
    static T of(double x) { return T##_raw{emulator::Narrow<fraction_bits>::encode(x)}; }  \
    float value() const { return emulator::Narrow<fraction_bits>::decode(bits); }          \
    CONVERSIONS(T)                                                                         \
  };                                                                                       \
  struct alignas(4) T2 { T x, y; };                                                        \
  inline T __float2##word(float x) { return T::of(x); }                                    \
  EMULATOR_TO_NARROW(__float2##word, T, float, fraction_bits)                              \
  inline T __double2##word(double x) { return T::of(x); }                                  \
  EMULATOR_NARROW_INTEGER(T, word, int, int, fraction_bits)                                \
  EMULATOR_NARROW_INTEGER(T, word, uint, unsigned, fraction_bits)                          \
  EMULATOR_NARROW_INTEGER(T, word, short, short, fraction_bits)                            \
  EMULATOR_NARROW_INTEGER(T, word, ushort, unsigned short, fraction_bits)                  \
  EMULATOR_NARROW_INTEGER(T, word, ll, long long, fraction_bits)                           \
  EMULATOR_NARROW_INTEGER(T, word, ull, unsigned long long, fraction_bits)                 \
  inline float __##word##2float(T x) { return x.value(); }                                 \
  inline short __##word##_as_short(T x) { return x.bits; }                                 \
  inline unsigned short __##word##_as_ushort(T x) { return x.bits; }                       \
  inline T __ushort_as_##word(unsigned short bits) { return T##_raw{bits}; }               \
  inline T __short_as_##word(short bits) { return __ushort_as_##word(bits); }              \
  inline T2 make_##word##2(T x, T y) { return {x, y}; }                                    \
  inline T2 __halves2##word##2(T x, T y) { return {x, y}; }                                \
  inline T2 __##word##2##word##2(T x) { return {x, x}; }                                   \
  inline T2 __floats2##word##2_rn(float x, float y) { return {T::of(x), T::of(y)}; }       \
  inline T2 __float2##word##2_rn(float x) { return {T::of(x), T::of(x)}; }                 \
  inline T2 __float22##word##2_rn(float2 x) { return {T::of(x.x), T::of(x.y)}; }           \
  inline float2 __##word##22float2(T2 x) { return {x.x.value(), x.y.value()}; }            \
  inline T __low2##word(T2 x) { return x.x; }                                              \
  inline T __high2##word(T2 x) { return x.y; }                                             \
  inline float __low2float(T2 x) { return x.x.value(); }                                   \
  inline float __high2float(T2 x) { return x.y.value(); }                                  \
  inline bool __hisnan(T x) { return isnan(x.value()); }                                   \
  inline int __hisinf(T x) { return __builtin_isinf_sign(x.value()); }                     \
  inline T __hfma(T a, T b, T c) { return T::of(fma(double(a.value()), b.value(), c.value())); } \
  inline T2 __hfma2(T2 a, T2 b, T2 c) { return {__hfma(a.x, b.x, c.x), __hfma(a.y, b.y, c.y)}; } \
  EMULATOR_NARROW_OF_ONE(T, T2, __hneg, __hneg2, -x)                                       \
  EMULATOR_NARROW_OF_ONE(T, T2, __habs, __habs2, fabsf(x))                                 \
  EMULATOR_NARROW_OF_ONE(T, T2, hexp, h2exp, expf(x))                                      \
  EMULATOR_NARROW_OF_ONE(T, T2, hlog, h2log, logf(x))                                      \
  EMULATOR_NARROW_OF_ONE(T, T2, hsqrt, h2sqrt, sqrtf(x))                                   \
  EMULATOR_NARROW_OF_ONE(T, T2, hrsqrt, h2rsqrt, 1 / sqrtf(x))                             \
  EMULATOR_NARROW_OF_ONE(T, T2, hrcp, h2rcp, 1 / x)                                        \
  EMULATOR_NARROW_OF_ONE(T, T2, hfloor, h2floor, floorf(x))                                \
  EMULATOR_NARROW_OF_ONE(T, T2, hceil, h2ceil, ceilf(x))                                   \
  EMULATOR_NARROW_OF_TWO(T, T2, __hadd, __hadd2, x + y)                                    \
  EMULATOR_NARROW_OF_TWO(T, T2, __hsub, __hsub2, x - y)                                    \
  EMULATOR_NARROW_OF_TWO(T, T2, __hmul, __hmul2, x * y)                                    \
  EMULATOR_NARROW_OF_TWO(T, T2, __hdiv, __h2div, x / y)                                    \
  EMULATOR_NARROW_OF_TWO(T, T2, __hmin, __hmin2, fmin(x, y))                               \
  EMULATOR_NARROW_OF_TWO(T, T2, __hmax, __hmax2, fmax(x, y))                               \
  EMULATOR_NARROW_COMPARISONS(T, __heq, __hne, __hlt, __hle, __hgt, __hge)                 \
  EMULATOR_ATOMIC(atomicAdd, T, __hadd(old, value))                                        \
  EMULATOR_ATOMIC(atomicAdd, T2, __hadd2(old, value))

#define EMULATOR_TO_NARROW(name, T, From, bits)                                           \
  inline T name##_rn(From x) { return T::of(x); }                                         \
  inline T name##_rz(From x) { return T##_raw{emulator::Narrow<bits>::encode(x, false)}; } \
  inline T name##_rd(From x) { return T##_raw{emulator::Narrow<bits>::encode(x, x < 0)}; } \
  inline T name##_ru(From x) { return T##_raw{emulator::Narrow<bits>::encode(x, x > 0)}; }

#define EMULATOR_NARROW_INTEGER(T, word, name, Integer, bits) \
  EMULATOR_TO_NARROW(__##name##2##word, T, Integer, bits)     \
  EMULATOR_ROUNDINGS(__##word##2##name, Integer, T)

#define EMULATOR_NARROW_OF_ONE(T, T2, name, of_pair, result) \
  inline T name(T a) {                                       \
    const float x = a.value();                               \
    return T::of(result);                                    \
  }                                                          \
  inline T2 of_pair(T2 a) { return {name(a.x), name(a.y)}; }

#define EMULATOR_NARROW_OF_TWO(T, T2, name, of_pair, result) \
  inline T name(T a, T b) {                                  \
    const double x = a.value(), y = b.value();               \
    return T::of(result);                                    \
  }                                                          \
  inline T2 of_pair(T2 a, T2 b) { return {name(a.x, b.x), name(a.y, b.y)}; }

#define EMULATOR_NARROW_COMPARISONS(T, equal, unequal, less, at_most, greater, at_least) \
  inline bool equal(T a, T b) { return a.value() == b.value(); }                         \
  inline bool unequal(T a, T b) { return a.value() != b.value(); }                       \
  inline bool less(T a, T b) { return a.value() < b.value(); }                           \
  inline bool at_most(T a, T b) { return a.value() <= b.value(); }                       \
  inline bool greater(T a, T b) { return a.value() > b.value(); }                        \
  inline bool at_least(T a, T b) { return a.value() >= b.value(); }

// A build can turn off the rest, and torch's does.
#define EMULATOR_NO_CONVERSIONS(T)
#define EMULATOR_CONVERSIONS(T)                                                   \
  template <class Number, class = std::enable_if_t<std::is_arithmetic_v<Number>>> \
  T(Number x) : T(of(x)) {}                                                       \
  operator float() const { return value(); }

#define EMULATOR_OPERATOR(T, sign, function)                     \
  inline T operator sign(T a, T b) { return function(a, b); }    \
  inline T& operator sign##=(T& a, T b) { return a = function(a, b); }
#define EMULATOR_OPERATORS(T, negate, add, subtract, multiply, divide) \
  inline T operator-(T a) { return negate(a); }                        \
  EMULATOR_OPERATOR(T, +, add)                                         \
  EMULATOR_OPERATOR(T, -, subtract)                                    \
  EMULATOR_OPERATOR(T, *, multiply)                                    \
  EMULATOR_OPERATOR(T, /, divide)
#define EMULATOR_OPERATORS_OF_ONE(T)                            \
  EMULATOR_OPERATORS(T, __hneg, __hadd, __hsub, __hmul, __hdiv) \
  EMULATOR_NARROW_COMPARISONS(T, operator==, operator!=, operator<, operator<=, operator>, operator>=)
#define EMULATOR_OPERATORS_OF_PAIR(T2) \
  EMULATOR_OPERATORS(T2, __hneg2, __hadd2, __hsub2, __hmul2, __h2div)
