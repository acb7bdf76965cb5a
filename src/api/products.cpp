// Products are sums of expressions. The planner finds those that MatmulProblem describes.
#include "axfold/products.hpp"

#include "axfold/reductions.hpp"
#include "base/dtypes.hpp"
#include "base/fail.hpp"
#include "expr/promotion.hpp"

namespace axfold {
namespace {

using detail::fail;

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

Expr widened(const ViewOrExpr& factor) {
  return cast(factor.expr(), detail::widened(factor.dtype()));
}

int summed_axis(const View& b) { return b.rank() == 1 ? -1 : -2; }

Expr products_of(const View& a, const View& b) {
  return detail::on_behalf_of("matmul", [&] {
    if (a.rank() == 0 || b.rank() == 0 ||
        a.shape()[a.rank() - 1] != b.shape()[b.rank() + summed_axis(b)]) {
      fail(Error::Kind::value, "the factors have shapes ", a.shape(), " and ", b.shape(),
           "; expected the first to have as many columns as the second has rows");
    }
    if (b.rank() == 1) return lazy(a) * lazy(b);
    return lazy(with_new_axis(a, 0)) * lazy(a.rank() == 1 ? b : with_new_axis(b, 2));
  });
}

Options summing(const Expr& products, DType a, DType b, int axis, const ProductOptions& options) {
  return {.axes = {axis},
          .dtype = options.dtype.value_or(a == b && !detail::is_float8(a) ? a : products.dtype()),
          .out = options.out,
          .threads = options.threads,
          .stream = options.stream,
          .workspace = options.workspace,
          .executor = options.executor};
}

Plan plan_of(const View& a, const View& b, const ProductOptions& options) {
  const Expr products = products_of(a, b);
  return {Stat::sum, products, summing(products, a.dtype(), b.dtype(), summed_axis(b), options)};
}

}  // namespace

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
  const Expr products =
      (detail::is_complex(a.dtype()) ? conj(widened(a)) : widened(a)) * widened(b);
  return compute(Stat::sum, products, summing(products, a.dtype(), b.dtype(), from_end, options));
}

Array matmul(const View& a, const View& b, const ProductOptions& options) {
  const Expr products = products_of(a, b);
  return compute(Stat::sum, products,
                 summing(products, a.dtype(), b.dtype(), summed_axis(b), options));
}

MatmulPlan::MatmulPlan(const View& a, const View& b, const ProductOptions& options)
    : sum_(plan_of(a, b, options)) {}

void MatmulPlan::run(const View& a, const View& b, const View& out,
                     const RunOptions& options) const {
  sum_.run(products_of(a, b), out, options);
}

}  // namespace axfold
