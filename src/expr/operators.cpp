// Each operation of an Expr: the types that it takes, and its instructions.
#include <array>
#include <optional>

#include "axfold/expr.hpp"
#include "base/dtypes.hpp"
#include "expr/builder.hpp"
#include "expr/promotion.hpp"

namespace axfold {
namespace {

using namespace detail;  // NOLINT(google-build-using-namespace): this file is its front door
using enum Error::Kind;

// One operation being built. Its arithmetic is on values of one type, real or complex.
class Operation : public Builder {
 public:
  using Builder::Builder;
  using Builder::finish;

  Value take(const Expr& x, DType dtype) { return Builder::take(Term::of(x), dtype); }
  Value take(const Expr& x) { return take(x, widened(x.dtype())); }

  // In order, so that the structure does not depend on the compiler.
  std::array<Value, 2> take(const Expr& a, const Expr& b, DType dtype) {
    return {take(a, dtype), take(b, dtype)};
  }

  Value take_truth(const Expr& x) { return convert(take(x), DType::boolean); }

  Expr finish(DType dtype, Register x) { return finish(Value{dtype, x, x}); }

  void require(bool suits, DType dtype, std::string_view expected) const {
    if (!suits) refuse(type, "not defined for ", dtype, "; expected ", expected);
  }

  void require_real(DType dtype) const {
    require(!is_complex(dtype), dtype, "a real type, such as that of real(x) or abs(x)");
  }

  Value each_part(Op op, Value a, Value b = {}) {
    const Register re = emit(op, a.re, b.re);
    return {a.dtype, re, a.im == a.re && b.im == b.re ? re : emit(op, a.im, b.im)};
  }

  Value number(Register whole, DType dtype) {
    const Register re = constant(whole, register_type(dtype));
    return {dtype, re, is_complex(dtype) ? constant(0, register_type(dtype)) : re};
  }

  Value select(Register condition, Value a, Value b) {
    return {a.dtype, emit(Op::select, condition, a.re, b.re),
            emit(Op::select, condition, a.im, b.im)};
  }

  // Joins the truths about the two parts of a value.
  Register both_parts(Op join, Value truths) {
    return truths.re == truths.im ? truths.re : emit(join, truths.re, truths.im);
  }

  Value multiply(Value a, Value b) {
    if (!is_complex(a.dtype)) return each_part(Op::multiply, a, b);
    const Value direct = each_part(Op::multiply, a, b);
    const Value crossed = each_part(Op::multiply, a, {b.dtype, b.im, b.re});
    return {a.dtype, emit(Op::subtract, direct.re, direct.im),
            emit(Op::add, crossed.re, crossed.im)};
  }

  // Complex division is Smith's, which scales by the divisor's larger part. By zero, each part of
  // the dividend is divided by +0.
  Value divide(Value a, Value b) {
    if (!is_complex(a.dtype)) return each_part(Op::divide, a, b);
    const Value size = each_part(Op::abs, b);
    const Register re_is_larger = emit(Op::less_equal, size.im, size.re);
    // Otherwise both numbers are turned a quarter, which leaves their quotient as it is.
    const auto turned = [&](Value z) {
      return select(re_is_larger, z, {z.dtype, z.im, emit(Op::negative, z.re)});
    };
    const Value top = turned(a);
    const Value bottom = turned(b);
    const Register ratio = emit(Op::divide, bottom.im, bottom.re);
    const auto plus_scaled = [&](Op sign, Register x, Register y) {
      return emit(sign, x, emit(Op::multiply, y, ratio));
    };
    const Register scale = plus_scaled(Op::add, bottom.re, bottom.im);
    const Value scaled{a.dtype, plus_scaled(Op::add, top.re, top.im),
                       plus_scaled(Op::subtract, top.im, top.re)};
    const Value quotient = each_part(Op::divide, scaled, {a.dtype, scale, scale});
    const Value by_zero = each_part(Op::divide, a, size);
    return select(convert(b, DType::boolean).re, quotient, by_zero);
  }

  // From the exponent's lowest bit up.
  Value power(Value base, std::uint64_t exponent) {
    std::optional<Value> product;
    for (; exponent != 0; exponent >>= 1) {
      if ((exponent & 1) != 0) product = product ? multiply(*product, base) : base;
      base = multiply(base, base);
    }
    return product ? *product : number(1, base.dtype);
  }
};

DType common_type(const Expr& a, const Expr& b) { return promote(Term::of(a), Term::of(b)); }

// For the operations that treat a bool as a number.
DType numeric(DType dtype) { return dtype == DType::boolean ? DType::int8 : dtype; }

Expr apply(Operation& operation, Op op, const Expr& a, const Expr& b, DType dtype) {
  const auto [x, y] = operation.take(a, b, dtype);
  return operation.finish(operation.each_part(op, x, y));
}

Expr extreme(Op op, Op for_bool, const Expr& a, const Expr& b) {
  Operation operation(name_of(op));
  const DType dtype = common_type(a, b);
  operation.require_real(dtype);
  return apply(operation, dtype == DType::boolean ? for_bool : op, a, b, dtype);
}

Expr whole_division(Op op, const Expr& a, const Expr& b) {
  Operation operation(name_of(op));
  const DType dtype = numeric(common_type(a, b));
  operation.require_real(dtype);
  return apply(operation, op, a, b, dtype);
}

Expr on_bits(std::string_view name, Op op, const Expr& a, const Expr& b) {
  Operation operation(name);
  const DType dtype = common_type(a, b);
  if (!is_integral(dtype)) {
    operation.refuse(type, "not defined for ", a.dtype(), " and ", b.dtype(),
                     "; expected integers or bool that one integer type holds, so cast them");
  }
  const bool is_shift = op == Op::left_shift || op == Op::right_shift;
  return apply(operation, op, a, b, is_shift ? numeric(dtype) : dtype);
}

Expr on_truths(std::string_view name, Op op, const Expr& a, const Expr& b) {
  Operation operation(name);
  const Value x = operation.take_truth(a);
  return operation.finish(operation.each_part(op, x, operation.take_truth(b)));
}

Expr on_floats(Op op, const Expr& x) {
  Operation operation(name_of(op));
  operation.require_real(x.dtype());
  return operation.finish(
      operation.each_part(op, operation.take(x, promote(x.dtype(), DType::float32))));
}

// Integers compare exactly, even where no type holds both: a weak one that does not fit the other's
// type keeps its own, and against uint64 a negative one is settled by its sign.
Expr compare(std::string_view name, Op op, const Expr& a, const Expr& b, bool reversed = false) {
  Operation operation(name);
  DType dtype = common_type(a, b);
  if (op == Op::less || op == Op::less_equal) operation.require_real(dtype);
  for (const Term* term : {&Term::of(a), &Term::of(b)}) {
    if (term->is_weak && !holds(dtype, *term)) dtype = promote(a.dtype(), b.dtype());
  }

  const bool mixed = is_integral(a.dtype()) && is_integral(b.dtype()) && !is_integral(dtype);
  auto [x, y] =
      mixed ? std::array{operation.take(a), operation.take(b)} : operation.take(a, b, dtype);
  if (reversed) std::swap(x, y);
  if (!mixed) {
    const Op join = op == Op::equal ? Op::bit_and : Op::bit_or;
    return operation.finish(DType::boolean,
                            operation.both_parts(join, operation.each_part(op, x, y)));
  }

  const bool x_is_signed = y.dtype == DType::uint64;
  const Value with_sign = x_is_signed ? x : y;
  const Register is_negative =
      operation.emit(Op::less, with_sign.re, operation.constant(0, with_sign.dtype));
  const bool if_negative = op == Op::not_equal || (op != Op::equal && x_is_signed);
  const Register settled = operation.constant(if_negative ? 1 : 0, DType::boolean);
  x = operation.convert(x, DType::uint64);
  y = operation.convert(y, DType::uint64);
  return operation.finish(DType::boolean, operation.emit(Op::select, is_negative, settled,
                                                         operation.emit(op, x.re, y.re)));
}

Expr classify(std::string_view name, Op op, Op join, const Expr& x) {
  Operation operation(name);
  const Value parts = operation.take(x);
  return operation.finish(DType::boolean,
                          is_integral(parts.dtype)
                              ? operation.constant(op == Op::is_finite ? 1 : 0, DType::boolean)
                              : operation.both_parts(join, operation.each_part(op, parts)));
}

}  // namespace

Expr operator+(const Expr& a, const Expr& b) {
  Operation operation("add");
  const DType dtype = common_type(a, b);
  return apply(operation, dtype == DType::boolean ? Op::bit_or : Op::add, a, b, dtype);
}

Expr operator-(const Expr& a, const Expr& b) {
  Operation operation("subtract");
  const DType dtype = common_type(a, b);
  operation.require(dtype != DType::boolean, dtype, "numbers, so write a ^ b or cast one");
  return apply(operation, Op::subtract, a, b, dtype);
}

Expr operator*(const Expr& a, const Expr& b) {
  Operation operation("multiply");
  const DType dtype = common_type(a, b);
  if (dtype == DType::boolean) return apply(operation, Op::bit_and, a, b, dtype);
  const auto [x, y] = operation.take(a, b, dtype);
  return operation.finish(operation.multiply(x, y));
}

Expr operator/(const Expr& a, const Expr& b) {
  Operation operation("divide");
  const DType dtype = common_type(a, b);
  const auto [x, y] = operation.take(a, b, is_integral(dtype) ? DType::float64 : dtype);
  return operation.finish(operation.divide(x, y));
}

Expr operator-(const Expr& x) {
  Operation operation("negative");
  operation.require(x.dtype() != DType::boolean, x.dtype(), "a number, so write ~x or cast it");
  return operation.finish(operation.each_part(Op::negative, operation.take(x)));
}

Expr operator%(const Expr& a, const Expr& b) { return whole_division(Op::remainder, a, b); }
Expr floor_divide(const Expr& a, const Expr& b) { return whole_division(Op::floor_divide, a, b); }
Expr minimum(const Expr& a, const Expr& b) { return extreme(Op::minimum, Op::bit_and, a, b); }
Expr maximum(const Expr& a, const Expr& b) { return extreme(Op::maximum, Op::bit_or, a, b); }

Expr operator==(const Expr& a, const Expr& b) { return compare("equal", Op::equal, a, b); }
Expr operator!=(const Expr& a, const Expr& b) { return compare("not_equal", Op::not_equal, a, b); }
Expr operator<(const Expr& a, const Expr& b) { return compare("less", Op::less, a, b); }
Expr operator<=(const Expr& a, const Expr& b) {
  return compare("less_equal", Op::less_equal, a, b);
}
Expr operator>(const Expr& a, const Expr& b) { return compare("greater", Op::less, a, b, true); }
Expr operator>=(const Expr& a, const Expr& b) {
  return compare("greater_equal", Op::less_equal, a, b, true);
}

Expr operator&(const Expr& a, const Expr& b) { return on_bits("bitwise_and", Op::bit_and, a, b); }
Expr operator|(const Expr& a, const Expr& b) { return on_bits("bitwise_or", Op::bit_or, a, b); }
Expr operator^(const Expr& a, const Expr& b) { return on_bits("bitwise_xor", Op::bit_xor, a, b); }
Expr operator<<(const Expr& a, const Expr& b) {
  return on_bits("left_shift", Op::left_shift, a, b);
}
Expr operator>>(const Expr& a, const Expr& b) {
  return on_bits("right_shift", Op::right_shift, a, b);
}

Expr operator~(const Expr& x) {
  Operation operation("invert");
  operation.require(is_integral(x.dtype()), x.dtype(), "an integer or bool, such as x != 0");
  return operation.finish(operation.each_part(Op::invert, operation.take(x)));
}

Expr operator&&(const Expr& a, const Expr& b) {
  return on_truths("logical_and", Op::bit_and, a, b);
}
Expr operator||(const Expr& a, const Expr& b) { return on_truths("logical_or", Op::bit_or, a, b); }

Expr operator!(const Expr& x) {
  Operation operation("logical_not");
  return operation.finish(operation.each_part(Op::invert, operation.take_truth(x)));
}

Expr cast(const Expr& x, DType dtype) {
  Operation operation("cast");
  if (is_float8(dtype)) {
    operation.refuse(type, "dtype is ", dtype,
                     ", which is an input type only; expected a wider one");
  }
  const bool to_complex = category_of(dtype) == Category::complex;  // refuses what is no DType
  if (is_complex(x.dtype()) && !to_complex && dtype != DType::boolean) {
    operation.refuse(type, x.dtype(), " to ", dtype, " would drop the imaginary part; expected a",
                     " complex type, or cast real(x)");
  }
  if (Term::of(x).is_weak && widened(dtype) == dtype && !is_complex(x.dtype())) {
    return Term::share(with_type(Term::of(x), dtype));
  }
  return operation.finish(operation.convert(operation.take(x), dtype));
}

Expr where(const Expr& condition, const Expr& if_true, const Expr& if_false) {
  Operation operation("where");
  const Value truth = operation.take_truth(condition);
  const auto [a, b] = operation.take(if_true, if_false, common_type(if_true, if_false));
  return operation.finish(operation.select(truth.re, a, b));
}

Expr pow(const Expr& x, std::int64_t exponent) {
  Operation operation("pow");
  const DType dtype = x.dtype() == DType::boolean ? DType::int64 : widened(x.dtype());
  const Value base = operation.take(x, dtype);
  const auto bits = static_cast<std::uint64_t>(exponent);
  if (exponent >= 0) return operation.finish(operation.power(base, bits));

  const Value one = operation.number(1, dtype);
  if (!is_integral(dtype)) {
    const Value power = operation.power(base, -bits);
    const Value reciprocal = operation.divide(one, power);
    if (exponent == -1) return operation.finish(reciprocal);
    // The reciprocal of a power that overflows may still be a subnormal number.
    const Register fits =
        operation.both_parts(Op::bit_and, operation.each_part(Op::is_finite, power));
    return operation.finish(
        operation.select(fits, reciprocal, operation.power(operation.divide(one, base), -bits)));
  }
  // Only 1 and -1 have a whole reciprocal, and each is its own.
  const bool is_signed = category_of(dtype) == Category::signed_integer;
  const Register size = is_signed ? operation.emit(Op::abs, base.re) : base.re;
  const Register is_unit = operation.emit(Op::equal, size, one.re);
  return operation.finish(
      operation.select(is_unit, bits % 2 == 0 ? one : base, operation.number(0, dtype)));
}

Expr pow(const Expr& x, const Expr& exponent) {
  Operation operation("pow");
  const DType dtype = common_type(x, exponent);
  operation.require(category_of(dtype) == Category::floating, dtype,
                    "a real floating type for one of them, or an exponent that is a plain integer");
  return apply(operation, Op::pow, x, exponent, dtype);
}

Expr abs(const Expr& x) {
  Operation operation("abs");
  const Value parts = operation.take(x);
  if (category_of(parts.dtype) < Category::signed_integer) return operation.finish(parts);
  return operation.finish(real_part_of(parts.dtype),
                          is_complex(parts.dtype) ? operation.emit(Op::hypot, parts.re, parts.im)
                                                  : operation.emit(Op::abs, parts.re));
}

Expr sqrt(const Expr& x) { return on_floats(Op::sqrt, x); }
Expr exp(const Expr& x) { return on_floats(Op::exp, x); }
Expr log(const Expr& x) { return on_floats(Op::log, x); }
Expr rsqrt(const Expr& x) {
  if (detail::is_complex(x.dtype()))
    detail::fail(Error::Kind::type, "rsqrt: not defined for ", x.dtype(), "; expected a real type");
  return 1 / sqrt(x);
}
Expr expm1(const Expr& x) { return on_floats(Op::expm1, x); }
Expr log1p(const Expr& x) { return on_floats(Op::log1p, x); }
Expr tanh(const Expr& x) { return on_floats(Op::tanh, x); }
Expr sigmoid(const Expr& x) { return on_floats(Op::sigmoid, x); }
Expr erf(const Expr& x) { return on_floats(Op::erf, x); }
Expr sin(const Expr& x) { return on_floats(Op::sin, x); }
Expr cos(const Expr& x) { return on_floats(Op::cos, x); }
Expr isnan(const Expr& x) { return classify("isnan", Op::is_nan, Op::bit_or, x); }
Expr isfinite(const Expr& x) { return classify("isfinite", Op::is_finite, Op::bit_and, x); }

Expr real(const Expr& x) {
  Operation operation("real");
  const Value parts = operation.take(x);
  return operation.finish(real_part_of(parts.dtype), parts.re);
}

Expr imag(const Expr& x) {
  Operation operation("imag");
  const Value parts = operation.take(x);
  const DType dtype = real_part_of(parts.dtype);
  return operation.finish(dtype, is_complex(parts.dtype) ? parts.im : operation.constant(0, dtype));
}

Expr conj(const Expr& x) {
  Operation operation("conj");
  Value parts = operation.take(x);
  if (is_complex(parts.dtype)) parts.im = operation.emit(Op::negative, parts.im);
  return operation.finish(parts);
}

}  // namespace axfold
