// The row operations, for any device that can keep a row at hand. They have the bits of the
// definitions in src/api/row_steps.cpp, and leave masks, weights and biases to the caller.
//
// `Rows` holds the elements of one row, or of several with a lane of its `Value` for each, and has
//
// - start_softmax(): pads with -inf, and gives the largest element, perhaps without a NaN
// - start_norm(f): pads with -0, and gives the largest magnitude, likewise, and sum(0, f)
// - pad(value): changes what the places past a row's end hold
// - sum(context, f): the sum of f(x, context) in the tree's order, padding too; f may change x
// - all(condition): whether it holds for all the rows that are summed together
// - multiply(factor): scales the elements
// - finish(offset, factor): each element's result is (x - offset) * factor
//
// where f gets the lane of `context` that is for x's own row.
#pragma once

#include "axfold/detail/core/exp_log.hpp"
#include "axfold/detail/core/row_operation.hpp"

namespace axfold::detail {

#define AXFOLD_OF(...) [](__VA_ARGS__) __attribute__((always_inline))

template <class V>
struct RowPair {
  static constexpr int kFields = 2;
  V first;
  V second;

  friend AXFOLD_INLINE RowPair operator+(const RowPair& a, const RowPair& b) {
    return {a.first + b.first, a.second + b.second};
  }
};

template <class Rows, class V = typename Rows::Value>
AXFOLD_INLINE void softmax(Rows& rows) {
  const V total = rows.sum(
      rows.start_softmax(),
      AXFOLD_OF(V & x, V largest) { return x = exp_of_nonpositive(x - largest); });
  rows.finish(V(0), V(1) / total);
}

// The largest terms are counted apart, since their 1 would round away a result near 0.
template <class Rows, class V = typename Rows::Value>
AXFOLD_INLINE void log_softmax(Rows& rows) {
  const auto [others, ties] = rows.sum(
      rows.start_softmax(), AXFOLD_OF(V & x, V largest) {
        x = x - largest;
        const V tie = select(is_zero(x), V(1), V(0));
        return RowPair<V>{exp_of_nonpositive(x) - tie, tie};
      });
  rows.finish(log1p(others + (ties - V(1))), V(1));
}

// While a row's largest magnitude is between these, its sum of squares is in range.
inline constexpr double kLeastUnscaled = 0x1p-20;
inline constexpr double kGreatestUnscaled = 0x1p40;

// Gives a norm's first sum, and eps. A row outside that range is scaled into it by a power of two
// and summed again, and its eps is in the new units.
template <class Rows, class V, class Function>
AXFOLD_INLINE RowPair<V> sum_in_range(Rows& rows, const V& eps, const Function& function) {
  const auto [largest, total] = rows.start_norm(function);
  const auto is_scaled =
      largest > V(kGreatestUnscaled) || (largest < V(kLeastUnscaled) && largest > V(0));
  if (rows.all(!is_scaled)) return {total, eps};
  const V least(+FloatFormat<LaneOf<V>>::kMinNormal);
  const V size = maximum(largest, maximum(sqrt(eps) / V(kGreatestUnscaled), least));
  const V scale = select(is_scaled, V(1) / binade(minimum(size, V(1) / least)), V(1));
  rows.multiply(scale);
  // A constant row still needs some of it.
  return {rows.sum(V(0), function),
          select(!(scale == V(1)) && eps > V(0), maximum(eps * scale * scale, least), eps)};
}

// The deviations' own mean is what rounding took from the row's.
template <class Rows, class V = typename Rows::Value>
AXFOLD_INLINE void layer_norm(Rows& rows, const V& length, const V& given_eps) {
  const auto [total, eps] =
      detail::sum_in_range(rows, given_eps, AXFOLD_OF(V x, V /*none*/) { return x; });
  const V mean = total / length;
  rows.pad(mean);
  const auto [deviations, squares] = rows.sum(
      mean, AXFOLD_OF(V & x, V from) {
        x = x - from;
        return RowPair<V>{x, x * x};
      });
  const V offset = deviations / length;
  const V variance = at_least(squares / length - offset * offset, V(0));
  rows.finish(offset, V(1) / sqrt(variance + eps));
}

template <class Rows, class V = typename Rows::Value>
AXFOLD_INLINE void rms_norm(Rows& rows, const V& length, const V& given_eps) {
  const auto [squares, eps] =
      detail::sum_in_range(rows, given_eps, AXFOLD_OF(V x, V /*none*/) { return x * x; });
  rows.finish(V(0), V(1) / sqrt(squares / length + eps));
}

template <RowOperation kOperation, class Rows, class V>
AXFOLD_INLINE void normalize(Rows& rows, const V& length, const V& eps) {
  if constexpr (kOperation == RowOperation::softmax) detail::softmax(rows);
  if constexpr (kOperation == RowOperation::log_softmax) detail::log_softmax(rows);
  if constexpr (kOperation == RowOperation::layer_norm) detail::layer_norm(rows, length, eps);
  if constexpr (kOperation == RowOperation::rms_norm) detail::rms_norm(rows, length, eps);
}

// For `Rows` that keep their elements as they were given: all that the steps above make of one.
// `context` is the last sum's.
template <RowOperation kOperation, class V>
AXFOLD_INLINE V result_of_element(V x, const V& scale, const V& context, const V& offset,
                                  const V& factor) {
  using enum RowOperation;
  if constexpr (kOperation == softmax) return exp_of_nonpositive(x - context) * factor;
  if constexpr (kOperation == log_softmax) return x - context - offset;
  if constexpr (kOperation == layer_norm) return (x * scale - context - offset) * factor;
  return x * scale * factor;
}

#undef AXFOLD_OF

}  // namespace axfold::detail
