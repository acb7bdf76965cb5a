// NumPy's rules for the type that an operation works in, and for weak scalars.
#pragma once

#include <cstring>

#include "base/dtypes.hpp"
#include "expr/term.hpp"

namespace axfold::detail {

// float32 for a narrower float, else the type itself.
inline DType widened(DType dtype) {
  return is_integral(dtype) || dtype > DType::float32 ? dtype : DType::float32;
}

// The type of the registers that hold a value.
inline DType register_type(DType dtype) { return real_part_of(widened(dtype)); }

// bool, int64, uint64, float64 or complex128.
DType widest_of_kind(DType dtype);

// Never a narrow float.
DType promote(DType a, DType b);
DType promote(const Term& a, const Term& b);

// Whether the type is inexact, or holds the value of a weak integer or bool.
bool holds(DType dtype, const Term& weak);

// A weak scalar as op::cast gives it in a type that is not a narrow float.
std::shared_ptr<Term> with_type(const Term& weak, DType dtype);

template <class T>
ScalarSlot slot_of(T value) {
  ScalarSlot slot = 0;
  std::memcpy(&slot, &value, sizeof(T));
  return slot;
}

}  // namespace axfold::detail
