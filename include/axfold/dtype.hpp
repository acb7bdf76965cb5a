#pragma once

#include <bit>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <type_traits>

#include "axfold/detail/host/export.hpp"
#include "axfold/floats.hpp"

namespace axfold {

// An element type, in the machine's byte order.
enum class DType : std::uint8_t {
  boolean,
  int8,
  int16,
  int32,
  int64,
  uint8,
  uint16,
  uint32,
  uint64,
  float8_e4m3fn,
  float8_e5m2,
  float16,
  bfloat16,
  float32,
  float64,
  complex64,
  complex128,
};

// NumPy's name for the type.
AXFOLD_API std::string_view name_of(DType dtype);

// Bytes in one element.
AXFOLD_API std::size_t size_of(DType dtype);

namespace detail {

inline constexpr unsigned kDTypeCount = static_cast<unsigned>(DType::complex128) + 1;

// Recognises std::complex and its GPU twins without including their headers.
template <class T>
concept ComplexNumber = requires(const T& z) {
  { z.imag() } -> std::same_as<typename T::value_type>;
} && Floating<typename T::value_type> && sizeof(T) == 2 * sizeof(typename T::value_type);

template <class T>
concept HasDType =
    (std::integral<T> && sizeof(T) <= 8) || Floating<T> || ComplexNumber<T> || NarrowFloat<T>;

template <class T>
consteval DType find_dtype() {
  if constexpr (std::same_as<T, bool>) {
    return DType::boolean;
  } else if constexpr (std::integral<T> && sizeof(T) <= 8) {
    const auto narrowest = static_cast<int>(std::is_signed_v<T> ? DType::int8 : DType::uint8);
    return static_cast<DType>(narrowest + std::countr_zero(sizeof(T)));
  } else if constexpr (Floating<T>) {
    return sizeof(T) == 4 ? DType::float32 : DType::float64;
  } else if constexpr (ComplexNumber<T>) {
    return sizeof(T) == 8 ? DType::complex64 : DType::complex128;
  } else if constexpr (std::same_as<T, float16>) {
    return DType::float16;
  } else if constexpr (std::same_as<T, bfloat16>) {
    return DType::bfloat16;
  } else if constexpr (std::same_as<T, float8_e4m3fn>) {
    return DType::float8_e4m3fn;
  } else {
    static_assert(std::same_as<T, float8_e5m2>,
                  "axfold has no DType for this type; name one with View::from_bytes");
    return DType::float8_e5m2;
  }
}

}  // namespace detail

template <class T>
inline constexpr DType dtype_of = detail::find_dtype<std::remove_cv_t<T>>();

}  // namespace axfold
