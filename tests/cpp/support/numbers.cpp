#include "support/numbers.hpp"

#include <cmath>
#include <cstring>
#include <limits>

#include "axfold/floats.hpp"

namespace axfold::test {
namespace {

static_assert(std::numeric_limits<long double>::digits >= 64);

template <class T>
T read(const std::byte* from) {
  T value{};
  std::memcpy(&value, from, sizeof(T));
  return value;
}

long double load_real(DType dtype, const std::byte* from) {
  switch (dtype) {
    case DType::boolean: return *from == std::byte{0} ? 0 : 1;
    case DType::int8: return read<std::int8_t>(from);
    case DType::int16: return read<std::int16_t>(from);
    case DType::int32: return read<std::int32_t>(from);
    case DType::int64: return read<std::int64_t>(from);
    case DType::uint8: return read<std::uint8_t>(from);
    case DType::uint16: return read<std::uint16_t>(from);
    case DType::uint32: return read<std::uint32_t>(from);
    case DType::uint64: return read<std::uint64_t>(from);
    case DType::float8_e4m3fn: return static_cast<float>(read<float8_e4m3fn>(from));
    case DType::float8_e5m2: return static_cast<float>(read<float8_e5m2>(from));
    case DType::float16: return static_cast<float>(read<float16>(from));
    case DType::bfloat16: return static_cast<float>(read<bfloat16>(from));
    case DType::float32: return read<float>(from);
    default: return read<double>(from);
  }
}

// Both float8 types are fields of a float16, e4m3fn's of one 256 times smaller.
std::uint8_t float8_bits(DType dtype, double value) {
  if (dtype == DType::float8_e5m2) return static_cast<std::uint8_t>(float16(value).bits >> 8);
  const unsigned half = float16(value / 256).bits;
  return static_cast<std::uint8_t>((half >> 8 & 0x80U) |
                                   (std::abs(value) <= 448 ? half >> 7 & 0x7FU : 0x7FU));
}

void store_float(DType dtype, long double value, std::byte* to) {
  if (std::isnan(value)) value = std::numeric_limits<long double>::quiet_NaN();
  const auto as_double = static_cast<double>(value);
  switch (dtype) {
    case DType::float16: return write(float16(as_double), to);
    case DType::bfloat16: return write(bfloat16(as_double), to);
    case DType::float32: return write(static_cast<float>(value), to);
    case DType::float64: return write(as_double, to);
    default: return write(float8_bits(dtype, as_double), to);
  }
}

}  // namespace

std::uint64_t wrapped(long double integer) {
  return integer < 0 ? static_cast<std::uint64_t>(static_cast<std::int64_t>(integer))
                     : static_cast<std::uint64_t>(integer);
}

Number load(DType dtype, const std::byte* from) {
  if (!is_complex(dtype)) return {load_real(dtype, from)};
  const DType part = real_part_of(dtype);
  return {load_real(part, from), load_real(part, from + bytes_of(part))};
}

void store(DType dtype, Number number, std::byte* to) {
  if (is_integer(dtype)) {
    const std::uint64_t bits = wrapped(number.re);
    std::memcpy(to, &bits, bytes_of(dtype));
    return;
  }
  const DType part = real_part_of(dtype);
  store_float(part, number.re, to);
  if (is_complex(dtype)) store_float(part, number.im, to + bytes_of(part));
}

}  // namespace axfold::test
