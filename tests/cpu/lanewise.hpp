// Arithmetic that must give the same bits on single numbers and in every lane of a Pack.
#pragma once

#include "axfold/detail/core/exp_log.hpp"
#include "cpu/kernels/leaves.hpp"

namespace axfold::detail::cpu {

enum class Operation {
  exp,
  log,
  sqrt,
  abs,
  minimum,
  maximum,
  fma,
  divide,
  from_integer,
  corrected_count,
  compare
};

template <class V>
AXFOLD_INLINE V apply(Operation operation, const V& a, const V& b) {
  switch (operation) {
    case Operation::exp: return exp(a);
    case Operation::log: return log(a);
    case Operation::sqrt: return sqrt(a);
    case Operation::abs: return abs(a);
    case Operation::minimum: return minimum(a, b);
    case Operation::maximum: return maximum(a, b);
    case Operation::fma: return fma(a, b, a);
    case Operation::divide: return a / b;
    case Operation::from_integer: return V(to_bits(a));
    case Operation::corrected_count: return corrected_count<V>(to_bits(a), 0.3);
    case Operation::compare: break;
  }
  return select(a >= b, V(1), V(0)) + select(a < b, V(2), V(0)) + select(a == b, V(4), V(0));
}

// `count` is a multiple of any vector's lanes.
template <class T>
using Lanewise = void (*)(Operation, const T* a, const T* b, T* results, int64 count);

}  // namespace axfold::detail::cpu
