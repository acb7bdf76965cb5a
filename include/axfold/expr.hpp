// Element-wise expressions over arrays. A reduction evaluates one as it reads, with no temporary.
#pragma once

#include <concepts>
#include <cstdint>
#include <memory>
#include <utility>
#include <variant>

#include "axfold/array.hpp"
#include "axfold/detail/host/export.hpp"
#include "axfold/scalar.hpp"
#include "axfold/view.hpp"

namespace axfold {

struct MapOptions;

namespace detail {

struct Term;

template <class T>
concept WeakNumber = HasDType<T> && !NarrowFloat<T>;

}  // namespace detail

// An array that is not computed yet. Types promote and shapes broadcast as in NumPy, except that
// floats narrower than float32 are computed in float32. Each operation checks its arguments at
// once. An Expr never changes, and copies share it.
class AXFOLD_API Expr {
 public:
  // NOLINTBEGIN(google-explicit-constructor): written as lazy(a) - b, or x * 2
  // The array in its own type. An Array is kept alive; other memory is the caller's to keep.
  Expr(const View& view);
  Expr(const Array& array);

  // A weak scalar: it takes the other operand's type, unless its own kind is the higher among
  // bool, integer, floating and complex. An integer must fit that type.
  template <detail::WeakNumber T>
  Expr(T value) : Expr(weak(value)) {}
  // NOLINTEND(google-explicit-constructor)

  // Moving copies, so that no Expr is ever empty.
  Expr(const Expr&) = default;
  Expr& operator=(const Expr&) = default;
  ~Expr() = default;

  [[nodiscard]] DType dtype() const;
  [[nodiscard]] const Dims& shape() const;
  [[nodiscard]] int rank() const { return shape().size(); }
  // That of its arrays; the CPU if it has none.
  [[nodiscard]] Device device() const;

  // Its values, in a new contiguous array or in options.out; see map.hpp.
  Array compute() const;
  Array compute(const MapOptions& options) const;

  // Integers wrap. `/` is true division, and `%` has the divisor's sign, as in Python.
  friend AXFOLD_API Expr operator+(const Expr& a, const Expr& b);
  friend AXFOLD_API Expr operator-(const Expr& a, const Expr& b);
  friend AXFOLD_API Expr operator*(const Expr& a, const Expr& b);
  friend AXFOLD_API Expr operator/(const Expr& a, const Expr& b);
  friend AXFOLD_API Expr operator%(const Expr& a, const Expr& b);
  friend AXFOLD_API Expr operator-(const Expr& x);

  friend AXFOLD_API Expr operator==(const Expr& a, const Expr& b);
  friend AXFOLD_API Expr operator!=(const Expr& a, const Expr& b);
  friend AXFOLD_API Expr operator<(const Expr& a, const Expr& b);
  friend AXFOLD_API Expr operator<=(const Expr& a, const Expr& b);
  friend AXFOLD_API Expr operator>(const Expr& a, const Expr& b);
  friend AXFOLD_API Expr operator>=(const Expr& a, const Expr& b);

  // For integers and bool.
  friend AXFOLD_API Expr operator&(const Expr& a, const Expr& b);
  friend AXFOLD_API Expr operator|(const Expr& a, const Expr& b);
  friend AXFOLD_API Expr operator^(const Expr& a, const Expr& b);
  friend AXFOLD_API Expr operator~(const Expr& x);
  friend AXFOLD_API Expr operator<<(const Expr& a, const Expr& b);
  friend AXFOLD_API Expr operator>>(const Expr& a, const Expr& b);

  // For any type: all but zero is true. Both sides are evaluated.
  friend AXFOLD_API Expr operator&&(const Expr& a, const Expr& b);
  friend AXFOLD_API Expr operator||(const Expr& a, const Expr& b);
  friend AXFOLD_API Expr operator!(const Expr& x);

  template <std::same_as<bool> T>
  explicit operator T() const {
    static_assert(sizeof(T) == 0,
                  "an Expr has no value to branch on; write axfold::where(condition, a, b)");
    return false;
  }

 private:
  friend struct detail::Term;

  explicit Expr(std::shared_ptr<const detail::Term> term) : term_(std::move(term)) {}
  static Expr weak(const Scalar& value);

  std::shared_ptr<const detail::Term> term_;
};

// An argument that may be either.
class ViewOrExpr {
 public:
  // NOLINTBEGIN(google-explicit-constructor): written as .where = mask, or .where = lazy(x) > 0
  template <std::convertible_to<View> T>
  ViewOrExpr(T&& array) : value_(std::in_place_type<View>, std::forward<T>(array)) {}
  ViewOrExpr(const Expr& expr) : value_(expr) {}
  // NOLINTEND(google-explicit-constructor)

  // Null if it is an expression.
  [[nodiscard]] const View* view() const { return std::get_if<View>(&value_); }
  [[nodiscard]] Expr expr() const { return view() != nullptr ? Expr(*view()) : held(); }

  [[nodiscard]] DType dtype() const { return view() != nullptr ? view()->dtype() : held().dtype(); }
  [[nodiscard]] const Dims& shape() const {
    return view() != nullptr ? view()->shape() : held().shape();
  }
  [[nodiscard]] int rank() const { return shape().size(); }
  [[nodiscard]] Device device() const {
    return view() != nullptr ? view()->device() : held().device();
  }

 private:
  [[nodiscard]] const Expr& held() const { return *std::get_if<Expr>(&value_); }

  std::variant<View, Expr> value_;
};

// Starts an expression. Floats narrower than float32 widen to it. Each call makes one input of the
// kernel, so keep the result to use an array twice.
AXFOLD_API Expr lazy(const View& view);
AXFOLD_API Expr lazy(const Array& array);

// A scalar that keeps its type. One on the CPU is read now, and may join arrays on any device.
AXFOLD_API Expr lazy(const Scalar& scalar);

// Each element's index along an axis, as int64, with the shape and device of `like`. It reads
// no memory.
AXFOLD_API Expr index(const Expr& like, int axis);

// Integers wrap. A float becomes an integer by truncating and saturating, and NaN becomes 0.
// Complex to real, and anything to float8, are errors.
AXFOLD_API Expr cast(const Expr& x, DType dtype);

AXFOLD_API Expr where(const Expr& condition, const Expr& if_true, const Expr& if_false);

// A NaN wins, and -0 is below +0.
AXFOLD_API Expr minimum(const Expr& a, const Expr& b);
AXFOLD_API Expr maximum(const Expr& a, const Expr& b);

// Rounds toward negative infinity. An integer divided by zero is 0, and so is its remainder.
AXFOLD_API Expr floor_divide(const Expr& a, const Expr& b);

// By repeated squaring, so the exponent is part of the expression's structure. A negative one gives
// the reciprocal, which for integers is truncated.
AXFOLD_API Expr pow(const Expr& x, std::int64_t exponent);

// With C's special values, and within 4 ulp. One of the two is floating.
AXFOLD_API Expr pow(const Expr& x, const Expr& exponent);
template <std::floating_point T>
Expr pow(const Expr& x, T exponent) {
  return pow(x, Expr(exponent));
}

AXFOLD_API Expr abs(const Expr& x);

// With C's special values, and within 2 ulp.
AXFOLD_API Expr sqrt(const Expr& x);
AXFOLD_API Expr rsqrt(const Expr& x);
AXFOLD_API Expr exp(const Expr& x);
AXFOLD_API Expr expm1(const Expr& x);
AXFOLD_API Expr log(const Expr& x);
AXFOLD_API Expr log1p(const Expr& x);
AXFOLD_API Expr sin(const Expr& x);
AXFOLD_API Expr cos(const Expr& x);
AXFOLD_API Expr tanh(const Expr& x);
AXFOLD_API Expr sigmoid(const Expr& x);
AXFOLD_API Expr erf(const Expr& x);

AXFOLD_API Expr isnan(const Expr& x);
AXFOLD_API Expr isfinite(const Expr& x);

AXFOLD_API Expr real(const Expr& x);
AXFOLD_API Expr imag(const Expr& x);
AXFOLD_API Expr conj(const Expr& x);

}  // namespace axfold
