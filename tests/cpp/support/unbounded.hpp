// The reference's floats whose exponent has no bounds.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <utility>

namespace axfold::test::reference {

// value * 2^power. While T's own arithmetic stays in range the power is 0, which is quick.
template <class T>
class Unbounded {
 public:
  Unbounded(T value = 0) : value_(value) {}  // NOLINT(google-explicit-constructor)
  Unbounded(T value, std::int64_t power) : value_(value), power_(power) {}

  [[nodiscard]] T rounded() const { return scaled(value_, power_); }
  [[nodiscard]] bool is_finite() const { return std::isfinite(value_); }

  // The quotient, rounded once to T.
  [[nodiscard]] T over(Unbounded divisor) const {
    const auto [a, b] = std::pair(split(), divisor.split());
    const std::int64_t most = 2 * (std::numeric_limits<T>::max_exponent - 3);
    const std::int64_t power = std::clamp(a.power_ - b.power_, -most, most);
    return scaled(a.value_, power / 2) / scaled(b.value_, power / 2 - power);
  }

  [[nodiscard]] Unbounded root() const {
    const Unbounded x = split();
    return {std::sqrt(scaled(x.value_, x.power_ % 2)), x.power_ / 2};
  }

  friend Unbounded operator+(Unbounded a, Unbounded b) {
    if (a.power_ == 0 && b.power_ == 0 && std::isfinite(a.value_ + b.value_)) {
      return a.value_ + b.value_;
    }
    a = a.split();
    b = b.split();
    std::int64_t power = std::max(a.power_, b.power_);
    if (a.value_ == 0 || b.value_ == 0) power = a.value_ == 0 ? b.power_ : a.power_;
    return {scaled(a.value_, a.power_ - power) + scaled(b.value_, b.power_ - power), power};
  }

  friend Unbounded operator-(Unbounded a, Unbounded b) {
    return a + Unbounded(-b.value_, b.power_);
  }

  friend Unbounded operator*(Unbounded a, Unbounded b) {
    if (!is_safe(a.value_ * b.value_)) a = a.split(), b = b.split();
    return {a.value_ * b.value_, a.power_ + b.power_};
  }

  friend Unbounded operator/(Unbounded a, Unbounded b) {
    if (!is_safe(a.value_ / b.value_)) a = a.split(), b = b.split();
    return {a.value_ / b.value_, a.power_ - b.power_};
  }

  friend bool operator<(Unbounded a, Unbounded b) { return (a - b).value_ < 0; }

 private:
  static bool is_safe(T x) { return std::isnormal(x / 2); }

  static T scaled(T x, std::int64_t power) {
    return std::ldexp(x, static_cast<int>(std::clamp<std::int64_t>(power, -10'000, 10'000)));
  }

  [[nodiscard]] Unbounded split() const {
    if (value_ == 0 || !is_finite()) return value_;
    int own = 0;
    const T fraction = std::frexp(value_, &own);
    return {fraction, power_ + own};
  }

  T value_;
  std::int64_t power_ = 0;
};

}  // namespace axfold::test::reference
