#include "operations.hpp"

#include <algorithm>
#include <variant>

#include "base/fail.hpp"
#include "expr/term.hpp"

namespace axfold::python {
namespace {

using X = const Expr&;
using Unary = Expr (*)(X);
using Binary = Expr (*)(X, X);
using Ternary = Expr (*)(X, X, X);

constexpr std::pair<std::string_view, std::variant<Unary, Binary, Ternary>> kOperations[] = {
    {"add", +[](X a, X b) { return a + b; }},
    {"subtract", +[](X a, X b) { return a - b; }},
    {"multiply", +[](X a, X b) { return a * b; }},
    {"divide", +[](X a, X b) { return a / b; }},
    {"floor_divide", floor_divide},
    {"remainder", +[](X a, X b) { return a % b; }},
    {"equal", +[](X a, X b) { return a == b; }},
    {"not_equal", +[](X a, X b) { return a != b; }},
    {"less", +[](X a, X b) { return a < b; }},
    {"less_equal", +[](X a, X b) { return a <= b; }},
    {"greater", +[](X a, X b) { return a > b; }},
    {"greater_equal", +[](X a, X b) { return a >= b; }},
    {"bitwise_and", +[](X a, X b) { return a & b; }},
    {"bitwise_or", +[](X a, X b) { return a | b; }},
    {"bitwise_xor", +[](X a, X b) { return a ^ b; }},
    {"left_shift", +[](X a, X b) { return a << b; }},
    {"right_shift", +[](X a, X b) { return a >> b; }},
    {"power", +[](X a, X b) { return pow(a, b); }},
    {"minimum", minimum},
    {"maximum", maximum},
    {"where", where},
    {"negative", +[](X x) { return -x; }},
    {"invert", +[](X x) { return ~x; }},
    {"abs", axfold::abs},
    {"sqrt", axfold::sqrt},
    {"exp", axfold::exp},
    {"log", axfold::log},
    {"rsqrt", axfold::rsqrt},
    {"expm1", axfold::expm1},
    {"log1p", axfold::log1p},
    {"sin", axfold::sin},
    {"cos", axfold::cos},
    {"tanh", axfold::tanh},
    {"sigmoid", axfold::sigmoid},
    {"erf", axfold::erf},
    {"binade", detail::binade_of},
    {"isnan", axfold::isnan},
    {"isfinite", axfold::isfinite},
    {"real", axfold::real},
    {"imag", axfold::imag},
    {"conj", axfold::conj},
};

}  // namespace

Expr apply_named(std::string_view name, std::span<const Expr* const> x) {
  const auto* const found =
      std::ranges::find_if(kOperations, [&](const auto& row) { return row.first == name; });
  if (found == std::end(kOperations) || x.size() != found->second.index() + 1)
    detail::fail(Error::Kind::value, "there is no operation '", name, "' of ", x.size(),
                 " operands");
  if (const auto* unary = std::get_if<Unary>(&found->second)) return (*unary)(*x[0]);
  if (const auto* binary = std::get_if<Binary>(&found->second)) return (*binary)(*x[0], *x[1]);
  return std::get<Ternary>(found->second)(*x[0], *x[1], *x[2]);
}

}  // namespace axfold::python
