#include "support/formulas.hpp"

#include <algorithm>
#include <bit>
#include <limits>

#include "axfold/detail/core/exp_log.hpp"
#include "support/unbounded.hpp"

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
      case Stat::sum: return number(total<T>(add<T>, 0));
      case Stat::prod: {
        const auto [re, im] = total<Wide>(multiply, 1);
        return number({re.rounded(), im.rounded()});
      }
      case Stat::min:
      case Stat::max: return {real(extreme(x_, formula_.stat == Stat::max, formula_.initial))};
      case Stat::mean: return mean();
      case Stat::var:
      case Stat::std: return {formula_.weighted ? spread_by<Wide>() : spread_by<std::int64_t>()};
      case Stat::vector_norm: return {norm()};
      default: return {logsumexp()};
    }
  }

 private:
  using Wide = Unbounded<T>;

  template <class Part>
  struct Parts {
    Part re;
    Part im;
  };
  using Value = Parts<Wide>;

  static T real(long double x) { return static_cast<T>(x); }
  static Number number(Parts<T> z) { return {z.re, kComplex ? z.im : 0}; }

  template <class Part = Wide>
  static Parts<Part> value(Number x) {
    return {real(x.re), real(x.im)};
  }

  template <class Part>
  static Parts<Part> add(Parts<Part> a, Parts<Part> b) {
    return {a.re + b.re, kComplex ? a.im + b.im : a.im};
  }
  static Value subtract(Value a, Value b) { return {a.re - b.re, kComplex ? a.im - b.im : a.im}; }
  static Value scale(Value z, Wide factor) {
    return {z.re * factor, kComplex ? z.im * factor : z.im};
  }
  static Value multiply(Value a, Value b) {
    if (!kComplex) return {a.re * b.re, {}};
    return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
  }
  static Wide dot(Value a, Value b) { return kComplex ? a.re * b.re + a.im * b.im : a.re * b.re; }

  static T magnitude(Parts<T> z) {
    if (!kComplex) return std::abs(z.re);
    if (std::isinf(z.re) || std::isinf(z.im)) return real(kInfinity);
    if (std::isnan(z.re) || std::isnan(z.im)) return real(kNaN);
    const T larger = std::max(std::abs(z.re), std::abs(z.im));
    if (larger == 0) return 0;
    const T ratio = std::min(std::abs(z.re), std::abs(z.im)) / larger;
    return larger * std::sqrt(1 + ratio * ratio);
  }

  template <class Part>
  [[nodiscard]] Parts<Part> total(Parts<Part> (*join)(Parts<Part>, Parts<Part>),
                                  T of_nothing) const {
    const auto term = [&](const Element& e) {
      const Parts<T> z = value<T>(e.value);
      const T weight = formula_.weighted ? real(e.weight) : 1;
      return Parts<Part>{z.re * weight, z.im * weight};
    };
    const auto folded = fold(x_, term, join);
    if (!formula_.initial) return folded.value_or(Parts<Part>{of_nothing, {}});
    const Parts<Part> initial = value<Part>(*formula_.initial);
    return folded ? join(initial, *folded) : initial;
  }

  template <class Term>
  [[nodiscard]] auto sum_of(const Term& term) const {
    return fold(x_, term, [](auto a, auto b) { return a + b; }).value_or(T{0});
  }

  [[nodiscard]] Number mean() const {
    const auto weight = [](const Element& e) { return Wide(real(e.weight)); };
    const auto term = [&](const Element& e) {
      return formula_.weighted ? scale(value(e.value), weight(e)) : value(e.value);
    };
    const std::optional<Value> sum = fold(x_, term, add<Wide>);
    if (!sum) return number(value<T>({kNaN, kNaN}));
    const Wide divisor = formula_.weighted ? sum_of(weight) : real(count_kept(x_));
    return number({sum->re.over(divisor), sum->im.over(divisor)});
  }

  // The mean is kept as an offset from the first value, or with weights from the heavier side's.
  template <class Count>
  struct Moments {
    Count count;
    Number anchor;
    Value offset;
    Wide m2;
  };

  // A long double holds any difference of 64-bit integers exactly.
  template <class Count>
  [[nodiscard]] Value gap_between(const Moments<Count>& a, const Moments<Count>& b) const {
    const Value anchors = formula_.has_integers ? value({b.anchor.re - a.anchor.re})
                                                : subtract(value(b.anchor), value(a.anchor));
    return add(anchors, subtract(b.offset, a.offset));
  }

  [[nodiscard]] Moments<std::int64_t> joined(const Moments<std::int64_t>& a,
                                             const Moments<std::int64_t>& b) const {
    const std::int64_t count = a.count + b.count;
    const T share = static_cast<T>(b.count) / static_cast<T>(count);
    const Value gap = gap_between(a, b);
    return {count, a.anchor, add(a.offset, scale(gap, share)),
            (a.m2 + b.m2) + dot(gap, gap) * (static_cast<T>(a.count) * share)};
  }

  [[nodiscard]] Moments<Wide> joined(Moments<Wide> heavy, Moments<Wide> light) const {
    if (heavy.count < light.count) std::swap(heavy, light);
    const Wide count = heavy.count + light.count;
    const Value gap = gap_between(heavy, light);
    const Value step = scale(gap, light.count / count);
    return {count, heavy.anchor, add(heavy.offset, step),
            (heavy.m2 + light.m2) + dot(scale(gap, light.count), subtract(gap, step))};
  }

  [[nodiscard]] Wide corrected(std::int64_t count) const {
    return static_cast<T>(static_cast<double>(count) - formula_.correction);
  }

  [[nodiscard]] Wide corrected(Wide weight) const {
    if (!std::isfinite(weight.rounded())) return weight - static_cast<T>(formula_.correction);
    return static_cast<T>(static_cast<double>(weight.rounded()) - formula_.correction);
  }

  template <class Count>
  [[nodiscard]] T spread_by() const {
    const auto lift = [](const Element& e) {
      return Moments<Count>{
          static_cast<Count>(real(e.weight)), e.value, {}, real(e.weight < 0 ? kNaN : 0)};
    };
    const auto root = fold(x_, lift, [&](const auto& a, const auto& b) { return joined(a, b); });
    if (!root) return real(kNaN);
    const Value centre = add(value(root->anchor), root->offset);
    const Wide divisor = corrected(root->count);
    const bool finite = centre.re.is_finite() && (!kComplex || centre.im.is_finite());
    if (!finite || !(Wide() < divisor)) return real(kNaN);
    return formula_.stat == Stat::var ? root->m2.over(divisor)
                                      : (root->m2 / divisor).root().rounded();
  }

  [[nodiscard]] T norm() const {
    if (formula_.ord == 2) {
      const auto square = [](const Element& e) { return dot(value(e.value), value(e.value)); };
      return sum_of(square).root().rounded();
    }
    const auto unrounded = [](const Element& e) {
      const Parts<T> z = value<T>(e.value);
      const T scale = real(magnitude(z) < 1 ? 0x1p64 : 1);
      return Wide(magnitude({z.re * scale, z.im * scale})) / scale;
    };
    if (formula_.ord == 1) return sum_of(unrounded).rounded();
    const auto term = [](const Element& e) { return magnitude(value<T>(e.value)); };
    return fold(x_, term, [](T a, T b) { return std::isnan(a) || a > b ? a : b; }).value_or(0);
  }

  // The sum is mantissa * 2^power * exp(x) * (1 + others * 2^-64).
  struct Terms {
    T x;
    T mantissa;
    int power;
    T others;
  };

  // exp(gap) * 2^64 times the ratio of the weights.
  [[nodiscard]] T ratio_of(const Terms& low, const Terms& high, T gap) const {
    constexpr int kBias = std::numeric_limits<T>::max_exponent - 1;
    if (std::isnan(gap)) return gap;
    gap = std::max<T>(gap, -4 * kBias);
    const T n = std::fma(gap, real(detail::kLog2E), detail::kRounder<T>) - detail::kRounder<T>;
    const int power = static_cast<int>(n) + 64 + low.power - high.power;
    if (!formula_.weighted && power <= -kBias) return 0;
    const int half = std::max(power, 6 - 2 * kBias) / 2;
    return std::ldexp(detail::exp_of_remainder(gap, n) * low.mantissa, half) /
           std::ldexp(high.mantissa, half - std::max(power, 6 - 2 * kBias));
  }

  static Terms tied(const Terms& high, const Terms& low) {
    const Wide larger = high.mantissa;
    const Wide smaller(low.mantissa, low.power - high.power);
    const Wide sum = larger + smaller;
    const Wide lost = (smaller - (sum - larger)) * real(0x1p64);
    const int carry = std::ilogb(sum.rounded());
    return {high.x, std::ldexp(sum.rounded(), -carry), high.power + carry,
            (larger * high.others + smaller * low.others + lost).over(sum)};
  }

  [[nodiscard]] T logsumexp() const {
    const auto lift = [](const Element& e) {
      const T weight = real(e.weight);
      if (!(weight > 0) || std::isinf(weight))
        return Terms{real(e.value.re) + std::log(weight), 1, 0, 0};
      const int power = std::ilogb(weight);
      return Terms{real(e.value.re), std::ldexp(weight, -power), power, 0};
    };
    const auto join = [&](Terms high, Terms low) {
      T gap = low.x == high.x ? 0 : low.x - high.x;
      if (std::fma(real(low.power - high.power), real(detail::kLn2), gap) > 0) {
        std::swap(high, low);
        gap = -gap;
      }
      if (formula_.weighted && gap == 0) return tied(high, low);
      const T lower = std::fma(low.others, real(0x1p-64), T{1});
      high.others = std::fma(lower, ratio_of(low, high, gap), high.others);
      return high;
    };
    const std::optional<Terms> root = fold(x_, lift, join);
    if (!root) return real(-kInfinity);
    const auto [x, mantissa, power, others] = *root;
    const T share = others * real(0x1p-64);
    const T sum = std::fma(mantissa, share, mantissa);
    return x + (detail::log_of_scaled(sum, real(power)) +
                std::fma(mantissa, share, mantissa - sum) / sum);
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
