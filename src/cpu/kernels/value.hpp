// From the planes of a block to what a reducer lifts, for scalars and vectors alike.
#pragma once

#include <cstdint>

#include "cpu/kernels/leaves.hpp"
#include "plan/reducer_type.hpp"

#define AXFOLD_INLINE_LAMBDA __attribute__((always_inline))

namespace axfold::detail::cpu {

template <class T>
AXFOLD_INLINE T read(const std::byte* from) {
  T value;
  __builtin_memcpy(static_cast<void*>(&value), from, sizeof(T));
  return value;
}

template <class T>
AXFOLD_INLINE void write(std::byte* to, const T& value) {
  __builtin_memcpy(to, &value, sizeof(T));
}

// The result may lie in another array, or outside any.
AXFOLD_INLINE const std::byte* displaced(const std::byte* address, int64 bytes) {
  const auto sum = reinterpret_cast<std::uintptr_t>(address) + static_cast<std::uintptr_t>(bytes);
  return reinterpret_cast<const std::byte*>(sum);  // NOLINT(performance-no-int-to-ptr)
}

// `part(plane)` gives the number, or the vector, that the plane holds for this element.
template <class Value, class Part>
AXFOLD_INLINE Value assemble(const Block& block, const Part& part) {
  if constexpr (requires { &Value::keep; }) {
    return {assemble<decltype(Value::inner)>(block, part), part(block.keep)};
  } else if constexpr (requires { &Value::weight; }) {
    // Beside integers, this plane still holds floats.
    return {assemble<decltype(Value::value)>(block, part),
            bit_cast<decltype(Value::weight)>(part(block.weight))};
  } else if constexpr (kIsComplex<Value>) {
    return {part(block.re), part(block.im)};
  } else {
    return part(block.re);
  }
}

// The ReducerType of a sum of squares, or of the products of two parts; see products.hpp.
template <class Factors>
struct SumOfProducts {
  using Lane = RealOf<Factors>;

  template <class V, class I>
  struct Reducer : Sum<V, I> {
    using Value = WithParts<Factors, V>;
    AXFOLD_INLINE static V lift(const V& x) { return x * x; }
    AXFOLD_INLINE static V lift(const Complex<V>& x) { return x.re * x.im; }
  };
};

template <class Visitor>
AXFOLD_INLINE auto visit_factors(DType factors, const Visitor& visitor) {
  switch (factors) {
    case DType::float32: return visitor(SumOfProducts<float>{});
    case DType::float64: return visitor(SumOfProducts<double>{});
    case DType::complex64: return visitor(SumOfProducts<Complex<float>>{});
    default: return visitor(SumOfProducts<Complex<double>>{});
  }
}

template <class Type>
concept YieldsTruth = (Type::kRules.yields == Yields::truth);

// A ReducerType over single numbers, in which states pass between tasks.
template <class Type>
struct ScalarTypes {
  using Reducer = typename Type::template Reducer<typename Type::Lane, int64>;
  using State = typename Reducer::State;
  // A truth stays as wide as its lane, so that vectors of them are stored as they are.
  using Result = If<YieldsTruth<Type> && sizeof(typename Type::Lane) == 4, int32,
                    decltype(std::declval<Reducer>().empty())>;
};

}  // namespace axfold::detail::cpu
