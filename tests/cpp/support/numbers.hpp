// Elements of any type, read and written at run time.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>

#include "axfold/dtype.hpp"

namespace axfold::test {

inline constexpr float kNaN = std::numeric_limits<float>::quiet_NaN();
inline constexpr float kInfinity = std::numeric_limits<float>::infinity();
inline constexpr double kMaxNorm = std::numeric_limits<double>::infinity();  // as an `ord`

inline constexpr std::array kAllDTypes{
    DType::boolean,     DType::int8,      DType::int16,    DType::int32,   DType::int64,
    DType::uint8,       DType::uint16,    DType::uint32,   DType::uint64,  DType::float8_e4m3fn,
    DType::float8_e5m2, DType::float16,   DType::bfloat16, DType::float32, DType::float64,
    DType::complex64,   DType::complex128};

// Booleans count as integers.
constexpr bool is_integer(DType dtype) { return dtype <= DType::uint64; }
constexpr bool is_signed(DType dtype) { return DType::int8 <= dtype && dtype <= DType::int64; }
constexpr bool is_unsigned(DType dtype) { return DType::uint8 <= dtype && dtype <= DType::uint64; }
constexpr bool is_complex(DType dtype) { return dtype >= DType::complex64; }
constexpr bool is_float8(DType dtype) {
  return dtype == DType::float8_e4m3fn || dtype == DType::float8_e5m2;
}
constexpr DType real_part_of(DType dtype) {
  if (!is_complex(dtype)) return dtype;
  return dtype == DType::complex64 ? DType::float32 : DType::float64;
}

// size_of, for loops: the library's is a call, and under the sanitizers a slow one.
constexpr std::size_t bytes_of(DType dtype) {
  constexpr std::size_t kBytes[] = {1, 1, 2, 4, 8, 1, 2, 4, 8, 1, 1, 2, 2, 4, 8, 8, 16};
  static_assert(std::size(kBytes) == kAllDTypes.size());
  return kBytes[static_cast<std::size_t>(dtype)];
}

// Holds a value of any DType exactly.
struct Number {
  long double re = 0;
  long double im = 0;
};

template <class T>
void write(T value, std::byte* to) {
  std::memcpy(to, &value, sizeof(T));
}

// An integer's value modulo 2^64.
std::uint64_t wrapped(long double integer);

Number load(DType dtype, const std::byte* from);

// Integers wrap, floats round to nearest (float8 toward zero), and a NaN becomes the positive quiet
// one without payload.
void store(DType dtype, Number number, std::byte* to);

}  // namespace axfold::test
