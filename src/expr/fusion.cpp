#include "expr/fusion.hpp"

#include <algorithm>
#include <bitset>

#include "base/dtypes.hpp"
#include "expr/builder.hpp"
#include "plan/checks.hpp"

namespace axfold::detail {
namespace {

using enum Error::Kind;

template <class List, class Same>
std::size_t position_in(const List& all, const Same& same) {
  return static_cast<std::size_t>(std::ranges::find_if(all, same) - all.begin());
}

// Gives `slot` its value, which any earlier operand that shares it must have given too.
template <class T, std::size_t kSize>
void fill(std::array<T, kSize>& slots, std::bitset<kSize>& filled, std::size_t slot, T given) {
  if (filled[slot] && slots[slot] != given) {
    fail(value, "operands that shared an array or a scalar in the plan now have different ones;",
         " expected the same sharing, or a new plan");
  }
  filled[slot] = true;
  slots[slot] = given;
}

}  // namespace

Fusion::Fusion(std::span<const Expr> operands, std::string_view operation) {
  Builder builder(operation);
  std::vector<Value> results;
  for (const Expr& operand : operands) results.push_back(builder.take(Term::of(operand)));
  program_ = builder.program_of(std::move(results));
  const Term& whole = builder.term();
  if (whole.trace != 0) {
    builder.refuse(value, "the expression uses an argument of a join, which has no value outside",
                   " it; expected arrays and scalars");
  }
  shape_ = whole.shape;
  device_ = whole.device.value_or(Device::cpu());
  for (const auto& input : whole.inputs) {
    inputs_.push_back({input->array.borrowed(), input->is_index});
  }
  if (inputs_.empty()) inputs_.push_back({index_input({})->array, true});  // 0 everywhere
  program_.inputs = inputs_.size();
  for (const Expr& operand : operands) {
    const Term& term = Term::of(operand);
    Part& part = parts_.emplace_back(
        Part{{term.code.begin(), term.code.end()}, term.value, term.shape, term.device, {}, {}});
    for (const auto& input : term.inputs) {
      part.inputs.push_back(position_in(
          whole.inputs, [&](const auto& other) { return other->is_same_input(*input); }));
    }
    for (const std::uint64_t identity : term.scalar_identities) {
      part.scalars.push_back(position_in(whole.scalar_identities,
                                         [&](std::uint64_t other) { return other == identity; }));
    }
  }
}

bool Fusion::is_plain() const {
  const auto loads = [](const Instruction& instruction) { return instruction.op == Op::input; };
  return inputs_.size() == 1 && !inputs_[0].is_index && inputs_[0].view.shape() == shape_ &&
         is_complex(inputs_[0].view.dtype()) == is_complex(program_.results[0].dtype) &&
         std::ranges::all_of(program_.code, loads);
}

Fusion::Arguments Fusion::arguments_of(std::span<const Expr> operands) const {
  if (operands.size() != parts_.size()) {
    fail(value, operands.size(), " operands are given; expected ", parts_.size());
  }
  Arguments arguments;
  std::bitset<kMaxExprInputs> has_address;
  std::bitset<kMaxScalars> has_scalar;
  for (std::size_t operand = 0; operand < parts_.size(); ++operand) {
    const Term& term = Term::of(operands[operand]);
    const Part& part = parts_[operand];
    const auto kind_agrees = [&](const auto& input, std::size_t number) {
      return input->is_index == inputs_[number].is_index;
    };
    if (!std::ranges::equal(term.code, part.code) || term.value != part.value ||
        term.scalars.size() != part.scalars.size() ||
        !std::ranges::equal(term.inputs, part.inputs, kind_agrees)) {
      fail(value, "the expression has other operations or types than the plan's; expected only its",
           " arrays' addresses and its scalars' values to differ, or a new plan");
    }
    if (term.shape != part.shape || term.device != part.device) {
      fail(value, "the expression has shape ", term.shape, " on ", operands[operand].device(),
           "; expected what the plan was made for, ", part.shape, " on ",
           part.device.value_or(Device::cpu()));
    }
    for (std::size_t i = 0; i < term.inputs.size(); ++i) {
      const Input& input = inputs_[part.inputs[i]];
      const View& given = term.inputs[i]->array;
      check_same_layout(given, input.view, "an input");
      if (input.is_index) continue;
      fill(arguments.addresses, has_address, part.inputs[i], address_of(given));
    }
    for (std::size_t i = 0; i < term.scalars.size(); ++i) {
      fill(arguments.scalars, has_scalar, part.scalars[i], term.scalars[i]);
    }
  }
  return arguments;
}

}  // namespace axfold::detail
