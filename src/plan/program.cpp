#include "plan/program.hpp"

namespace axfold::detail {

std::string_view name_of(Op op) {
  // In the order of the enumeration.
  constexpr std::array kNames{"input",
                              "left",
                              "right",
                              "scalar",
                              "constant",
                              "cast",
                              "round_to_float16",
                              "round_to_bfloat16",
                              "negative",
                              "abs",
                              "invert",
                              "sqrt",
                              "exp",
                              "log",
                              "expm1",
                              "log1p",
                              "tanh",
                              "sigmoid",
                              "erf",
                              "sin",
                              "cos",
                              "binade",
                              "is_nan",
                              "is_finite",
                              "add",
                              "subtract",
                              "multiply",
                              "divide",
                              "floor_divide",
                              "remainder",
                              "minimum",
                              "maximum",
                              "hypot",
                              "pow",
                              "bit_and",
                              "bit_or",
                              "bit_xor",
                              "left_shift",
                              "right_shift",
                              "equal",
                              "not_equal",
                              "less",
                              "less_equal",
                              "select"};
  static_assert(kNames.size() == static_cast<std::size_t>(Op::select) + 1);
  return kNames[static_cast<std::size_t>(op)];
}

std::int64_t cost_of(const Program& program) {
  std::int64_t cost = 0;
  for (const Instruction& instruction : program.code) {
    const bool is_function = Op::sqrt <= instruction.op && instruction.op <= Op::cos;
    cost += instruction.op == Op::pow ? 64 : (is_function ? 16 : 1);
  }
  return cost;
}

}  // namespace axfold::detail
