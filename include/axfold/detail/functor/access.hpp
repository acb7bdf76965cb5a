// How a fold reads and writes, on the host and on a GPU. An access takes the offsets that walks
// give, in which neighbouring elements of a contiguous array are kStep apart.
#pragma once

#include <iterator>
#include <type_traits>
#include <utility>

#include "axfold/detail/functor/held.hpp"
#include "axfold/detail/functor/host_calls.hpp"

namespace axfold::detail {

AXFOLD_BEGIN_NO_HOST_CALLS

// Offsets are in bytes, and elements may have any alignment.
template <class T>
struct MemoryAccess {
  using Element = std::remove_const_t<T>;
  static constexpr bool kInMemory = true;
  static constexpr int64 kStep = sizeof(T);

  If<std::is_const_v<T>, const char, char>* data;

  [[nodiscard]] AXFOLD_INLINE Element read(int64 offset) const {
    Held<Element> held;
    __builtin_memcpy(static_cast<void*>(&held), data + offset, sizeof(T));
    return detail::release(held);
  }

  template <class Result>
  AXFOLD_INLINE void write(int64 offset, const Result& result) const {
    const auto element = static_cast<Element>(result);
    __builtin_memcpy(data + offset, &element, sizeof(T));
  }
};

// Offsets are in elements.
template <class Iterator>
struct IteratorAccess {
  using Element = typename std::iterator_traits<Iterator>::value_type;
  using Difference = typename std::iterator_traits<Iterator>::difference_type;
  static constexpr bool kInMemory = false;
  static constexpr int64 kStep = 1;

  Iterator first;

  [[nodiscard]] AXFOLD_INLINE auto read(int64 offset) const {
    return static_cast<Element>(*(first + static_cast<Difference>(offset)));
  }

  template <class Result>
  AXFOLD_INLINE void write(int64 offset, const Result& result) const {
    *(first + static_cast<Difference>(offset)) = result;
  }
};

// The function of an input that is not fused.
struct Unchanged {
  template <class T>
  AXFOLD_INLINE const T& operator()(const T& x) const {
    return x;  // NOLINT(bugprone-return-const-ref-from-parameter): MappedInputs copies it
  }
};

template <std::size_t kIndex, class Access>
struct Numbered {
  Access access;
};

template <class Function, class Indices, class... Accesses>
struct MappedInputs;

// Any input: a function of one element from each operand.
template <class Function, std::size_t... kIndex, class... Accesses>
struct MappedInputs<Function, std::index_sequence<kIndex...>, Accesses...>
    : Numbered<kIndex, Accesses>... {
  using Element = std::remove_cvref_t<
      std::invoke_result_t<const Function&, const typename Accesses::Element&...>>;
  static constexpr std::size_t kOperands = sizeof...(Accesses);

  Function function;

  // Operand i is read at offsets[i] + more[i] + steps * its kStep.
  [[nodiscard]] AXFOLD_INLINE Element read(const int64* offsets, const int64* more,
                                           int64 steps) const {
    return function(Numbered<kIndex, Accesses>::access.read(offsets[kIndex] + more[kIndex] +
                                                            steps * Accesses::kStep)...);
  }
};

template <class Function, class... Accesses>
using MappedInputsOf = MappedInputs<Function, std::index_sequence_for<Accesses...>, Accesses...>;

// The access of one of the operands of MappedInputs.
template <std::size_t kIndex, class Access>
AXFOLD_INLINE const Access& access_at(const Numbered<kIndex, Access>& mapped) {
  return mapped.access;
}

AXFOLD_END_NO_HOST_CALLS

}  // namespace axfold::detail
