// Products are sums of expressions. The planner finds those that MatmulProblem describes.
#include "axfold/products.hpp"

#include "api/product_terms.hpp"
#include "axfold/reductions.hpp"
#include "base/dtypes.hpp"
#include "base/fail.hpp"
#include "expr/promotion.hpp"

namespace axfold {
namespace {

using detail::fail;
using detail::matmul_terms;
using detail::Terms;

// With an axis of length 1 in front of its last `after`.
View with_new_axis(const View& view, int after) {
  Dims shape;
  Dims strides;
  for (int axis = 0; axis <= view.rank(); ++axis) {
    const int place = view.rank() - after;
    shape.push_back(axis == place ? 1 : view.shape()[axis < place ? axis : axis - 1]);
    strides.push_back(axis == place ? 0 : view.byte_strides()[axis < place ? axis : axis - 1]);
  }
  return View::from_bytes(view.data(), view.dtype(), shape, strides, view.device());
}

// Integers are multiplied in the result's type, and so are real floats if that is float64.
DType type_to_multiply(DType own, DType other, DType result) {
  const bool are_integers = detail::is_integral(own) && detail::is_integral(other);
  const bool widens = are_integers || (result == DType::float64 && !detail::is_complex(own));
  return detail::widened(widens ? result : own);
}

Terms terms_of(const Expr& a, const Expr& b, int axis, const ProductOptions& options) {
  const auto as_floats = [](const Expr& x) { return cast(x, detail::widened(x.dtype())); };
  const bool keeps_type = a.dtype() == b.dtype() && !detail::is_float8(a.dtype());
  const DType result = options.dtype ? *options.dtype
                       : keeps_type  ? a.dtype()
                                     : (as_floats(a) * as_floats(b)).dtype();
  if (result == DType::boolean)
    fail(Error::Kind::type, "the result would be bool; expected numbers: give an integer dtype");
  return {cast(a, type_to_multiply(a.dtype(), b.dtype(), result)) *
              cast(b, type_to_multiply(b.dtype(), a.dtype(), result)),
          {.axes = {axis},
           .dtype = result,
           .out = options.out,
           .threads = options.threads,
           .stream = options.stream,
           .workspace = options.workspace,
           .executor = options.executor}};
}

Plan plan_of(const Terms& terms) { return {Stat::sum, terms.products, terms.options}; }

}  // namespace

Terms detail::matmul_terms(const View& a, const View& b, const ProductOptions& options) {
  return detail::on_behalf_of("matmul", [&] {
    const int axis = b.rank() == 1 ? -1 : -2;
    if (a.rank() == 0 || b.rank() == 0 || a.shape()[a.rank() - 1] != b.shape()[b.rank() + axis]) {
      fail(Error::Kind::value, "the factors have shapes ", a.shape(), " and ", b.shape(),
           "; expected the first to have as many columns as the second has rows");
    }
    if (b.rank() == 1) return terms_of(a, b, axis, options);
    return terms_of(with_new_axis(a, 0), a.rank() == 1 ? b : with_new_axis(b, 2), axis, options);
  });
}

Array vecdot(const ViewOrExpr& a, const ViewOrExpr& b, int axis, const ProductOptions& options) {
  const int from_end = axis >= 0 && a.rank() == b.rank() ? axis - a.rank() : axis;
  if (from_end >= 0 || -from_end > std::min(a.rank(), b.rank())) {
    fail(Error::Kind::axis, "vecdot: axis ", axis, " is given for shapes ", a.shape(), " and ",
         b.shape(), "; expected one that both have, counted from the end if their ranks differ");
  }
  if (a.shape()[a.rank() + from_end] != b.shape()[b.rank() + from_end]) {
    fail(Error::Kind::value, "vecdot: the factors have shapes ", a.shape(), " and ", b.shape(),
         "; expected the same length along axis ", axis);
  }
  const Terms terms = detail::on_behalf_of("vecdot", [&] {
    return terms_of(detail::is_complex(a.dtype()) ? conj(a.expr()) : a.expr(), b.expr(), from_end,
                    options);
  });
  return compute(Stat::sum, terms.products, terms.options);
}

Array matmul(const View& a, const View& b, const ProductOptions& options) {
  const Terms terms = matmul_terms(a, b, options);
  return compute(Stat::sum, terms.products, terms.options);
}

MatmulPlan::MatmulPlan(const View& a, const View& b, const ProductOptions& options)
    : sum_(plan_of(matmul_terms(a, b, options))) {}

void MatmulPlan::run(const View& a, const View& b, const View& out,
                     const RunOptions& options) const {
  sum_.run(matmul_terms(a, b, {.dtype = result_dtype()}).products, out, options);
}

}  // namespace axfold
