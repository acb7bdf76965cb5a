#include "base/dtypes.hpp"

#include <algorithm>
#include <array>

#include "base/fail.hpp"

namespace axfold {
namespace detail {
namespace {

struct DTypeFacts {
  std::string_view name;
  std::string_view source_name;
  std::size_t size;
  Category category;
};

// In the order of the enumeration.
constexpr std::array<DTypeFacts, kDTypeCount> kDTypes{{
    {"bool", "Boolean", 1, Category::boolean},
    {"int8", "int8", 1, Category::signed_integer},
    {"int16", "int16", 2, Category::signed_integer},
    {"int32", "int32", 4, Category::signed_integer},
    {"int64", "int64", 8, Category::signed_integer},
    {"uint8", "uint8", 1, Category::unsigned_integer},
    {"uint16", "uint16", 2, Category::unsigned_integer},
    {"uint32", "uint32", 4, Category::unsigned_integer},
    {"uint64", "uint64", 8, Category::unsigned_integer},
    {"float8_e4m3fn", "float8_e4m3fn", 1, Category::floating},
    {"float8_e5m2", "float8_e5m2", 1, Category::floating},
    {"float16", "float16", 2, Category::floating},
    {"bfloat16", "bfloat16", 2, Category::floating},
    {"float32", "float", 4, Category::floating},
    {"float64", "double", 8, Category::floating},
    {"complex64", "Complex<float>", 8, Category::complex},
    {"complex128", "Complex<double>", 16, Category::complex},
}};

const DTypeFacts& facts_of(DType dtype) {
  const auto index = static_cast<std::size_t>(dtype);
  if (index >= kDTypes.size()) fail(Error::Kind::type, index, " is not a value of DType");
  return kDTypes[index];
}

// Bytes of the narrowest float that NumPy lets stand for the type.
std::size_t float_size_for(DType dtype) {
  if (dtype == DType::boolean) return 1;
  if (is_integral(dtype)) return std::min<std::size_t>(2 * size_of(dtype), 8);
  return size_of(real_part_of(dtype));
}

}  // namespace

Category category_of(DType dtype) { return facts_of(dtype).category; }
std::string_view source_name_of(DType dtype) { return facts_of(dtype).source_name; }

DType promote_inexact(DType a, DType b) {
  if (a == b) return a;
  const bool wide = std::max(float_size_for(a), float_size_for(b)) == 8;
  if (is_complex(a) || is_complex(b)) return wide ? DType::complex128 : DType::complex64;
  if (is_integral(a)) std::swap(a, b);
  if (is_integral(b) && float_size_for(b) <= size_of(a)) return a;
  return wide ? DType::float64 : DType::float32;
}

}  // namespace detail

std::string_view name_of(DType dtype) { return detail::facts_of(dtype).name; }
std::size_t size_of(DType dtype) { return detail::facts_of(dtype).size; }

}  // namespace axfold
