// What the library knows about each DType.
#pragma once

#include <cstring>
#include <type_traits>

#include "axfold/detail/core/convert.hpp"
#include "axfold/view.hpp"

namespace axfold::detail {

// In order of promotion.
enum class Category { boolean, unsigned_integer, signed_integer, floating, complex };

Category category_of(DType dtype);

// DType lists the integers first, and then the floats from the narrowest.
inline bool is_integral(DType dtype) { return dtype <= DType::uint64; }
inline bool is_complex(DType dtype) {
  return dtype == DType::complex64 || dtype == DType::complex128;
}
inline bool is_float8(DType dtype) {
  return dtype == DType::float8_e4m3fn || dtype == DType::float8_e5m2;
}

// The type of a complex number's parts, or the type itself.
inline DType real_part_of(DType dtype) {
  if (!is_complex(dtype)) return dtype;
  return dtype == DType::complex64 ? DType::float32 : DType::float64;
}

// NumPy's promotion of two types of which at least one is floating or complex.
DType promote_inexact(DType a, DType b);

// The C++ type that stores an element, as spelled inside axfold::detail.
std::string_view source_name_of(DType dtype);

// Calls visitor(std::type_identity<T>{}) with the type that stores an element.
template <class Visitor>
decltype(auto) visit_dtype(DType dtype, const Visitor& visitor) {
  switch (dtype) {
    case DType::boolean: return visitor(std::type_identity<Boolean>{});
    case DType::int8: return visitor(std::type_identity<int8>{});
    case DType::int16: return visitor(std::type_identity<int16>{});
    case DType::int32: return visitor(std::type_identity<int32>{});
    case DType::int64: return visitor(std::type_identity<int64>{});
    case DType::uint8: return visitor(std::type_identity<uint8>{});
    case DType::uint16: return visitor(std::type_identity<uint16>{});
    case DType::uint32: return visitor(std::type_identity<uint32>{});
    case DType::uint64: return visitor(std::type_identity<uint64>{});
    case DType::float8_e4m3fn: return visitor(std::type_identity<float8_e4m3fn>{});
    case DType::float8_e5m2: return visitor(std::type_identity<float8_e5m2>{});
    case DType::float16: return visitor(std::type_identity<float16>{});
    case DType::bfloat16: return visitor(std::type_identity<bfloat16>{});
    case DType::float32: return visitor(std::type_identity<float>{});
    case DType::float64: return visitor(std::type_identity<double>{});
    case DType::complex64: return visitor(std::type_identity<Complex<float>>{});
    case DType::complex128: break;
  }
  return visitor(std::type_identity<Complex<double>>{});
}

// A number on the host, of any type and alignment.
template <class Real>
Complex<Real> read_as(const View& number) {
  return visit_dtype(number.dtype(), [&]<class T>(std::type_identity<T>) {
    T stored{};
    std::memcpy(&stored, number.data(), sizeof(T));
    return convert<Complex<Real>>(stored);
  });
}

}  // namespace axfold::detail
