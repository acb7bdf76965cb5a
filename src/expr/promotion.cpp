#include "expr/promotion.hpp"

#include <algorithm>

#include "axfold/detail/core/operations.hpp"
#include "base/dtypes.hpp"
#include "base/float_environment.hpp"

namespace axfold::detail {
namespace {

// To a weak scalar, signed and unsigned integers are one kind.
Category kind_of(DType dtype) {
  const Category category = category_of(dtype);
  return category == Category::unsigned_integer ? Category::signed_integer : category;
}

DType promote_weak(DType strong, DType weak) {
  if (kind_of(weak) <= kind_of(strong)) return widened(strong);
  return is_integral(strong) ? weak : promote(strong, DType::complex64);
}

template <class From>
ScalarSlot cast_slot(From x, DType to) {
  return visit_dtype(to, [&]<class To>(std::type_identity<To>) {
    return slot_of(op::cast<If<Number<To>, To, bool>>(x));
  });
}

}  // namespace

DType widest_of_kind(DType dtype) {
  constexpr std::array kWidest{DType::boolean, DType::uint64, DType::int64, DType::float64,
                               DType::complex128};
  return kWidest[static_cast<std::size_t>(category_of(dtype))];
}

DType promote(DType a, DType b) {
  if (!is_integral(a) || !is_integral(b)) return promote_inexact(widened(a), widened(b));
  if (category_of(a) > category_of(b)) std::swap(a, b);
  if (a == DType::boolean || size_of(a) < size_of(b)) return b;
  if (category_of(a) == category_of(b)) return a;
  // The signed type that also holds the unsigned one.
  if (a == DType::uint64) return DType::float64;
  return a == DType::uint32 ? DType::int64 : (a == DType::uint16 ? DType::int32 : DType::int16);
}

DType promote(const Term& a, const Term& b) {
  if (a.is_weak == b.is_weak) return promote(a.dtype(), b.dtype());
  return a.is_weak ? promote_weak(b.dtype(), a.dtype()) : promote_weak(a.dtype(), b.dtype());
}

bool holds(DType dtype, const Term& weak) {
  if (!is_integral(dtype) || weak.dtype() == DType::boolean) return true;
  if (dtype == DType::boolean || !is_integral(weak.dtype())) return false;
  const bool is_signed = category_of(dtype) == Category::signed_integer;
  const uint64 highest = ~uint64{0} >> (64 - 8 * size_of(dtype) + (is_signed ? 1 : 0));
  const uint64 bits = weak.scalars[0];
  const bool is_negative = weak.dtype() == DType::int64 && bits >> 63 != 0;
  return is_negative ? is_signed && ~bits <= highest : bits <= highest;
}

std::shared_ptr<Term> with_type(const Term& weak, DType dtype) {
  const DefaultFloatEnvironment environment;
  const DType to = register_type(dtype);
  const auto part = [&](ScalarSlot slot) {
    if (weak.dtype() == DType::int64) return cast_slot(static_cast<int64>(slot), to);
    return is_integral(weak.dtype()) ? cast_slot(slot, to) : cast_slot(bit_cast<double>(slot), to);
  };
  return scalar_term(dtype, part(weak.scalars[0]),
                     is_complex(weak.dtype()) ? part(weak.scalars[1]) : 0);
}

}  // namespace axfold::detail
