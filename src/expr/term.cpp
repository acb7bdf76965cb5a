// Where expressions start: arrays, indices and scalars.
#include "expr/term.hpp"

#include <atomic>

#include "base/dtypes.hpp"
#include "base/fail.hpp"
#include "base/float_environment.hpp"
#include "expr/promotion.hpp"

namespace axfold {
namespace detail {
namespace {

// Reads a number on the host as a `dtype`, which holds it exactly.
std::shared_ptr<Term> read_scalar(const View& number, DType dtype) {
  const DefaultFloatEnvironment environment;
  const auto term_of = [&](auto parts) {
    return scalar_term(dtype, slot_of(parts.re), slot_of(parts.im));
  };
  if (is_integral(dtype)) return term_of(read_as<uint64>(number));
  return real_part_of(dtype) == DType::float64 ? term_of(read_as<double>(number))
                                               : term_of(read_as<float>(number));
}

}  // namespace

bool has_same_elements(const View& a, const View& b) {
  return a.data() == b.data() && a.dtype() == b.dtype() && a.device() == b.device() &&
         a.shape() == b.shape() && a.byte_strides() == b.byte_strides();
}

std::uint64_t new_identity() {
  static std::atomic<std::uint64_t> last{0};
  return last.fetch_add(1, std::memory_order_relaxed) + 1;
}

std::shared_ptr<Term> primitive(Op op, std::size_t number, DType dtype) {
  const Register parts = is_complex(dtype) ? 2 : 1;
  auto term = std::make_shared<Term>();
  for (Register part = 0; part < parts; ++part) {
    term->code.push_back({op, register_type(dtype), {static_cast<Register>(number), part}});
  }
  term->value = {dtype, 0, static_cast<Register>(parts - 1)};
  return term;
}

Expr input_term(std::shared_ptr<const ExprInput> input, DType dtype) {
  auto term = primitive(Op::input, 0, dtype);
  for (const std::int64_t length : input->array.shape()) term->shape.push_back(length);
  term->device = input->array.device();
  *term->inputs.extend(1) = std::move(input);
  return Term::share(std::move(term));
}

std::shared_ptr<Term> scalar_term(DType dtype, ScalarSlot re, ScalarSlot im) {
  auto term = primitive(Op::scalar, 0, dtype);
  for (Instruction& instruction : term->code) {
    const Register part = instruction.arguments[1];
    instruction.arguments = {part};
    term->scalars.push_back(part == 0 ? re : im);
    term->scalar_identities.push_back(new_identity());
  }
  return term;
}

std::shared_ptr<const ExprInput> index_input(const Dims& shape) {
  static constexpr std::uint8_t kUnread = 0;
  auto input = std::make_shared<ExprInput>(View(&kUnread, shape));
  input->is_index = true;
  return input;
}

}  // namespace detail

using detail::ExprInput;
using detail::Term;

Expr::Expr(const View& view)
    : Expr(detail::input_term(std::make_shared<ExprInput>(view), view.dtype())) {}
Expr::Expr(const Array& array) : Expr(static_cast<const View&>(array)) {}

Expr Expr::weak(const Scalar& value) {
  const View number = value.view();
  auto term = detail::read_scalar(number, detail::widest_of_kind(number.dtype()));
  // An integer's type says nothing, unless it is too large to be signed.
  if (term->dtype() == DType::uint64 && term->scalars[0] >> 63 == 0) {
    term = detail::scalar_term(DType::int64, term->scalars[0], 0);
  }
  term->is_weak = true;
  return Term::share(std::move(term));
}

DType Expr::dtype() const { return term_->dtype(); }
const Dims& Expr::shape() const { return term_->shape; }
Device Expr::device() const { return term_->device.value_or(Device::cpu()); }

Expr lazy(const View& view) {
  return detail::input_term(std::make_shared<ExprInput>(view), detail::widened(view.dtype()));
}

Expr lazy(const Array& array) { return lazy(static_cast<const View&>(array)); }

Expr lazy(const Scalar& scalar) {
  const View number = scalar.view();
  if (number.rank() != 0) {
    detail::fail(Error::Kind::value, "lazy: the scalar has shape ", number.shape(),
                 "; expected shape (), or the array itself");
  }
  if (number.device() != Device::cpu()) return lazy(number);
  return Term::share(detail::read_scalar(number, detail::widened(number.dtype())));
}

Expr index(const Expr& like, int axis) {
  const int rank = like.rank();
  if (axis < -rank || axis >= rank) {
    detail::fail(Error::Kind::axis, "index: axis ", axis, " is out of range for an array of rank ",
                 rank, "; expected ",
                 rank == 0 ? "a rank of 1 or more" : detail::text(-rank, " to ", rank - 1));
  }
  const int first = axis < 0 ? axis + rank : axis;
  Dims counted{like.shape()[first]};
  while (counted.size() < rank - first) counted.push_back(1);

  auto term = detail::primitive(detail::Op::input, 0, DType::int64);
  term->inputs.push_back(detail::index_input(counted));
  term->shape = like.shape();
  term->device = Term::of(like).device;
  return Term::share(std::move(term));
}

}  // namespace axfold
