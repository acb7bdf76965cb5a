#include "support/formulas.hpp"

#include <algorithm>
#include <bit>
#include <limits>

#include "axfold/detail/exp_log.hpp"

namespace axfold::test::reference {
namespace {

using Sequence = std::span<const Element>;

constexpr long double kNaN = std::numeric_limits<long double>::quiet_NaN();
constexpr long double kInfinity = std::numeric_limits<long double>::infinity();

// The order. Where all of one side is left out, the other passes through.
template <class Lift, class Join>
auto fold(Sequence x, const Lift& lift, const Join& join) -> std::optional<decltype(lift(x[0]))> {
  if (x.empty() || (x.size() == 1 && x[0].left_out)) return std::nullopt;
  if (x.size() == 1) return lift(x[0]);
  const std::size_t middle = std::bit_floor(x.size() - 1);
  const auto left = fold(x.first(middle), lift, join);
  const auto right = fold(x.subspan(middle), lift, join);
  if (left && right) return join(*left, *right);
  return left ? left : right;
}

// Statistics that no order or rounding can change are plain loops.

std::int64_t count_kept(Sequence x) { return std::ranges::count(x, false, &Element::left_out); }

std::int64_t count_nonzero(Sequence x) {
  return std::ranges::count_if(
      x, [](const Element& e) { return !e.left_out && (e.value.re != 0 || e.value.im != 0); });
}

long double position_of_extreme(Sequence x, bool largest) {
  std::optional<std::size_t> best;
  for (std::size_t i = 0; i < x.size(); ++i) {
    if (x[i].left_out) continue;
    const long double value = x[i].value.re;
    if (std::isnan(value)) return i;
    if (!best || (largest ? value > x[*best].value.re : value < x[*best].value.re)) best = i;
  }
  return best ? static_cast<long double>(*best) : -1;
}

// Rounding keeps values in order, so it may come afterwards.
long double extreme(Sequence x, bool largest, std::optional<Number> initial) {
  const auto below = [](long double a, long double b) {
    return a < b || (a == b && std::signbit(a) && !std::signbit(b));
  };
  std::optional<Number> best = initial;
  for (const Element& e : x) {
    if (e.left_out) continue;
    if (!best || is_nan(e.value) ||
        (largest ? below(best->re, e.value.re) : below(e.value.re, best->re))) {
      best = e.value;
    }
  }
  return best ? best->re : kNaN;
}

long double wrapping_total(const Formula& formula, Sequence x) {
  const bool adds = formula.stat == Stat::sum;
  std::uint64_t total = formula.initial ? wrapped(formula.initial->re) : (adds ? 0 : 1);
  for (const Element& e : x) {
    if (!e.left_out) total = adds ? total + wrapped(e.value.re) : total * wrapped(e.value.re);
  }
  return total;
}

// The rest, in the arithmetic of T. Real values have an imaginary part that nothing looks at.
template <class T, bool kComplex>
class Rounded {
 public:
  Rounded(const Formula& formula, Sequence x) : formula_(formula), x_(x) {}

  [[nodiscard]] Number evaluate() const {
    switch (formula_.stat) {
      case Stat::sum: return total(add, 0);
      case Stat::prod: return total(multiply, 1);
      case Stat::min:
      case Stat::max: return {real(extreme(x_, formula_.stat == Stat::max, formula_.initial))};
      case Stat::mean: return mean();
      case Stat::var: return {variance()};
      case Stat::std: return {std::sqrt(variance())};
      case Stat::vector_norm: return {norm()};
      default: return {logsumexp()};
    }
  }

 private:
  struct Value {
    T re;
    T im;
  };

  static T real(long double x) { return static_cast<T>(x); }
  static Value value(Number x) { return {real(x.re), real(x.im)}; }
  static Value value_of(const Element& e) { return value(e.value); }
  static Number number(Value z) { return {z.re, kComplex ? z.im : 0}; }

  static Value add(Value a, Value b) { return {a.re + b.re, a.im + b.im}; }
  static Value subtract(Value a, Value b) { return {a.re - b.re, a.im - b.im}; }
  static Value scale(Value z, T factor) { return {z.re * factor, z.im * factor}; }
  static Value multiply(Value a, Value b) {
    if (!kComplex) return {a.re * b.re, 0};
    return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
  }
  static T squared(Value z) { return kComplex ? z.re * z.re + z.im * z.im : z.re * z.re; }

  static T magnitude(Value z) {
    if (!kComplex) return std::abs(z.re);
    if (std::isinf(z.re) || std::isinf(z.im)) return real(kInfinity);
    if (std::isnan(z.re) || std::isnan(z.im)) return real(kNaN);
    const T larger = std::max(std::abs(z.re), std::abs(z.im));
    if (larger == 0) return 0;
    const T ratio = std::min(std::abs(z.re), std::abs(z.im)) / larger;
    return larger * std::sqrt(1 + ratio * ratio);
  }

  [[nodiscard]] Number total(Value (*join)(Value, Value), T of_nothing) const {
    const std::optional<Value> folded = fold(x_, value_of, join);
    if (!formula_.initial) return number(folded.value_or(Value{of_nothing, 0}));
    const Value initial = value(*formula_.initial);
    return number(folded ? join(initial, *folded) : initial);
  }

  template <class Term>
  [[nodiscard]] T sum_of(const Term& term) const {
    return fold(x_, term, [](T a, T b) { return a + b; }).value_or(0);
  }

  [[nodiscard]] Number mean() const {
    const auto term = [&](const Element& e) {
      return formula_.weighted ? scale(value_of(e), real(e.weight)) : value_of(e);
    };
    const std::optional<Value> sum = fold(x_, term, add);
    if (!sum) return number(value({kNaN, kNaN}));
    const T divisor = formula_.weighted ? sum_of([](const Element& e) { return real(e.weight); })
                                        : real(count_kept(x_));
    return number({sum->re / divisor, sum->im / divisor});
  }

  [[nodiscard]] T variance() const {
    return formula_.weighted ? variance_by<T>() : variance_by<std::int64_t>();
  }

  // The mean is kept as an offset from the first value.
  template <class Count>
  [[nodiscard]] T variance_by() const {
    struct Moments {
      Count count;
      Value anchor;
      Value offset;
      T m2;
    };
    const auto lift = [](const Element& e) {
      return Moments{static_cast<Count>(real(e.weight)), value_of(e), {0, 0}, 0};
    };
    const auto join = [](const Moments& a, const Moments& b) {
      const Count count = a.count + b.count;
      const T share = static_cast<T>(b.count) / static_cast<T>(count);
      const Value gap = add(subtract(b.anchor, a.anchor), subtract(b.offset, a.offset));
      return Moments{count, a.anchor, add(a.offset, scale(gap, share)),
                     (a.m2 + b.m2) + squared(gap) * (static_cast<T>(a.count) * share)};
    };
    const std::optional<Moments> root = fold(x_, lift, join);
    if (!root) return real(kNaN);
    const Value centre = add(root->anchor, root->offset);
    const auto divisor = static_cast<T>(static_cast<double>(root->count) - formula_.correction);
    const bool finite = std::isfinite(centre.re) && (!kComplex || std::isfinite(centre.im));
    return finite && divisor > 0 ? root->m2 / divisor : real(kNaN);
  }

  [[nodiscard]] T norm() const {
    if (formula_.ord == 2) {
      return std::sqrt(sum_of([](const Element& e) { return squared(value_of(e)); }));
    }
    const auto term = [](const Element& e) { return magnitude(value_of(e)); };
    if (formula_.ord == 1) return sum_of(term);
    return fold(x_, term, [](T a, T b) { return std::isnan(a) || a > b ? a : b; }).value_or(0);
  }

  [[nodiscard]] T logsumexp() const {
    struct Scaled {
      T largest;
      T sum;
    };
    const auto lift = [](const Element& e) { return Scaled{real(e.value.re), 1}; };
    const auto join = [](Scaled high, Scaled low) {
      if (high.largest < low.largest) std::swap(high, low);
      const T factor = low.largest == high.largest ? 1 : detail::exp(low.largest - high.largest);
      return Scaled{high.largest, high.sum + low.sum * factor};
    };
    const std::optional<Scaled> root = fold(x_, lift, join);
    return root ? root->largest + detail::log(root->sum) : real(-kInfinity);
  }

  const Formula& formula_;
  Sequence x_;
};

}  // namespace

Number evaluate(const Formula& formula, Sequence x) {
  const auto integer = [](std::int64_t n) { return Number{static_cast<long double>(n)}; };
  switch (formula.stat) {
    case Stat::argmin: return {position_of_extreme(x, false)};
    case Stat::argmax: return {position_of_extreme(x, true)};
    case Stat::any: return integer(count_nonzero(x) > 0 ? 1 : 0);
    case Stat::all: return integer(count_nonzero(x) == count_kept(x) ? 1 : 0);
    case Stat::count: return integer(count_kept(x));
    case Stat::count_nonzero: return integer(count_nonzero(x));
    default: break;
  }
  switch (formula.accumulator) {
    case Accumulator::float32: return Rounded<float, false>(formula, x).evaluate();
    case Accumulator::float64: return Rounded<double, false>(formula, x).evaluate();
    case Accumulator::complex64: return Rounded<float, true>(formula, x).evaluate();
    case Accumulator::complex128: return Rounded<double, true>(formula, x).evaluate();
    case Accumulator::integer: break;
  }
  if (formula.stat == Stat::sum || formula.stat == Stat::prod) return {wrapping_total(formula, x)};
  return {extreme(x, formula.stat == Stat::max, formula.initial)};
}

}  // namespace axfold::test::reference
