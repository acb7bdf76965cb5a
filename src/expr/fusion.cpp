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

bool only_loads(const std::vector<Instruction>& code) {
  return std::ranges::all_of(code, [](const Instruction& each) { return each.op == Op::input; });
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

std::size_t Fusion::leader() const {
  const auto bytes = [](const Input& input) {
    const auto size = static_cast<std::int64_t>(size_of(input.view.dtype()));
    return input.is_index ? 0 : distinct_elements(input.view) * size;
  };
  return static_cast<std::size_t>(std::ranges::max_element(inputs_, {}, bytes) - inputs_.begin());
}

View Fusion::model() const { return broadcast_model(inputs_[leader()].view, shape_, device_); }

std::vector<Operand> Fusion::operands(const Layout& layout) const {
  std::vector<Operand> all;
  for (const auto& [view, is_index] : inputs_) {
    Operand& operand = all.emplace_back(layout.operand(view, "an input"));
    if (is_index) operand = {DType::int64, operand.kept, operand.reduced, {}, true};
  }
  return all;
}

bool Fusion::is_plain() const {
  return parts_.size() == 1 && inputs_.size() == 1 && !inputs_[0].is_index &&
         inputs_[0].view.shape() == shape_ &&
         is_complex(inputs_[0].view.dtype()) == is_complex(program_.results[0].dtype) &&
         only_loads(program_.code);
}

Fusion::Arguments Fusion::arguments_of(std::span<const Expr> operands) const {
  if (operands.size() != parts_.size()) {
    fail(value, operands.size(), " operands are given; expected ", parts_.size());
  }
  Arguments arguments;
  for (std::size_t i = 0; i < operands.size(); ++i) bind(i, operands[i], arguments);
  return arguments;
}

void Fusion::bind(std::size_t operand, const Expr& given, Arguments& arguments) const {
  const Term& term = Term::of(given);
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
    fail(value, "the expression has shape ", term.shape, " on ", given.device(),
         "; expected what the plan was made for, ", part.shape, " on ",
         part.device.value_or(Device::cpu()));
  }
  for (std::size_t i = 0; i < term.inputs.size(); ++i) {
    const Input& input = inputs_[part.inputs[i]];
    const View& array = term.inputs[i]->array;
    check_same_layout(array, input.view, "an input");
    if (input.is_index) continue;
    fill(arguments.addresses, arguments.has_address, part.inputs[i], address_of(array));
  }
  for (std::size_t i = 0; i < term.scalars.size(); ++i) {
    fill(arguments.scalars, arguments.has_scalar, part.scalars[i], term.scalars[i]);
  }
}

void Fusion::bind(std::size_t operand, const View& given, std::string_view role,
                  Arguments& arguments) const {
  const Part& part = parts_[operand];
  if (part.inputs.size() != 1 || inputs_[part.inputs[0]].is_index || !only_loads(part.code) ||
      part.value.dtype != inputs_[part.inputs[0]].view.dtype()) {
    fail(value, role, " is a view; expected an expression, as the plan's is");
  }
  check_same_layout(given, inputs_[part.inputs[0]].view, role);
  fill(arguments.addresses, arguments.has_address, part.inputs[0], address_of(given));
}

void Fusion::bind(std::size_t operand, const ViewOrExpr& given, std::string_view role,
                  Arguments& arguments) const {
  if (const View* view = given.view()) return bind(operand, *view, role, arguments);
  bind(operand, given.expr(), arguments);
}

}  // namespace axfold::detail
