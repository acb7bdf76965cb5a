#include "expr/builder.hpp"

#include <algorithm>
#include <bit>

#include "base/dtypes.hpp"
#include "expr/promotion.hpp"

namespace axfold::detail {
namespace {

using enum Error::Kind;

using Registers = SmallVector<Register, 64>;

// Where the element is among `all`, having been put at the end if it was not.
template <class T, std::size_t kRoom, class Same>
Register place_among(SmallVector<T, kRoom>& all, const T& element, const Same& same) {
  const auto place = static_cast<std::size_t>(std::ranges::find_if(all, same) - all.begin());
  if (place == all.size()) all.push_back(element);
  return static_cast<Register>(place);
}

void renumber(Instruction& instruction, const Registers& registers) {
  for (std::size_t i = 0; i < arity_of(instruction.op); ++i) {
    instruction.arguments[i] = registers[instruction.arguments[i]];
  }
}

Value renumbered(Value x, const Registers& registers) {
  return {x.dtype, registers[x.re], registers[x.im]};
}

}  // namespace

Value Builder::take(const Term& term) {
  take_place(term);
  Registers inputs;
  for (const auto& input : term.inputs) inputs.push_back(take_input(input));
  Registers scalars;
  for (std::size_t i = 0; i < term.scalars.size(); ++i) {
    scalars.push_back(take_scalar(term.scalars[i], term.scalar_identities[i]));
  }

  // The first term's code is free of repeats, and its numbers stay as they are.
  if (term_->code.empty()) {
    term_->code.append(term.code);
    return term.value;
  }
  Registers registers;
  for (Instruction instruction : term.code) {
    Register& first = instruction.arguments[0];
    if (instruction.op == Op::input) first = inputs[first];
    if (instruction.op == Op::scalar) first = scalars[first];
    renumber(instruction, registers);
    registers.push_back(append(instruction));
  }
  return renumbered(term.value, registers);
}

Value Builder::take(const Term& term, DType dtype) {
  if (!term.is_weak) return convert(take(term), dtype);
  if (!holds(dtype, term)) {
    const ScalarSlot bits = term.scalars[0];
    refuse(value, "the scalar ",
           term.dtype() == DType::int64 ? text(static_cast<std::int64_t>(bits)) : text(bits),
           " does not fit in ", dtype, "; expected one that does, or cast the other operand to a",
           " wider type");
  }
  return take(*with_type(term, dtype));
}

Value Builder::convert(Value from, DType dtype) {
  const DType part = register_type(dtype);
  if (from.dtype == dtype && part == dtype) return from;
  if (is_complex(dtype)) {
    return {dtype, cast(from.re, part),
            is_complex(from.dtype) ? cast(from.im, part) : constant(0, part)};
  }
  Register x = 0;
  if (part != dtype) {
    const Register real = is_integral(from.dtype) ? cast(from.re, DType::float64) : from.re;
    x = emit(dtype == DType::float16 ? Op::round_to_float16 : Op::round_to_bfloat16, real);
  } else if (is_complex(from.dtype)) {
    const Register re = cast(from.re, dtype);
    x = emit(Op::bit_or, re, cast(from.im, dtype));
  } else {
    x = cast(from.re, dtype);
  }
  return {dtype, x, x};
}

Register Builder::emit(Op op, Register a, Register b, Register c) {
  DType result = type_of(op == Op::select ? b : a);
  if (op == Op::round_to_float16 || op == Op::round_to_bfloat16) result = DType::float32;
  if (op == Op::is_nan || op == Op::is_finite || (Op::equal <= op && op <= Op::less_equal)) {
    result = DType::boolean;
  }
  return append({op, result, {a, b, c}});
}

Register Builder::constant(Register number, DType dtype) {
  return append({Op::constant, dtype, {number}});
}

Expr Builder::finish(Value result) {
  keep_only({&result, 1});
  term_->value = result;
  return Term::share(std::move(term_));
}

Program Builder::program_of(std::vector<Value> results) {
  keep_only(results);
  return {{term_->code.begin(), term_->code.end()},
          std::move(results),
          term_->inputs.size(),
          term_->scalars.size()};
}

void Builder::keep_only(std::span<Value> results) {
  auto& code = term_->code;
  // First 1 for each instruction that is needed, and then its new number.
  Registers registers;
  std::fill_n(registers.extend(code.size()), code.size(), 0);
  for (const Value& result : results) registers[result.re] = registers[result.im] = 1;
  for (std::size_t number = code.size(); number-- > 0;) {
    for (std::size_t i = 0; registers[number] != 0 && i < arity_of(code[number].op); ++i) {
      registers[code[number].arguments[i]] = 1;
    }
  }
  Register kept = 0;
  for (std::size_t number = 0; number < code.size(); ++number) {
    if (registers[number] == 0) continue;
    renumber(code[number], registers);
    code[kept] = code[number];
    registers[number] = kept++;
  }
  code.truncate(kept);
  if (kept > kMaxInstructions) {
    refuse(value, "the expression has more than ", kMaxInstructions,
           " operations; expected at most", " that, so compute a part into an array first");
  }
  for (Value& result : results) result = renumbered(result, registers);
}

Register Builder::append(Instruction instruction) {
  const auto bits = std::bit_cast<std::uint64_t>(instruction);
  return place_among(term_->code, instruction, [&](const Instruction& other) {
    return std::bit_cast<std::uint64_t>(other) == bits;
  });
}

Register Builder::cast(Register x, DType dtype) {
  return type_of(x) == dtype ? x : append({Op::cast, dtype, {x}});
}

Register Builder::take_input(const std::shared_ptr<const ExprInput>& input) {
  const Register number = place_among(
      term_->inputs, input, [&](const auto& other) { return other->is_same_input(*input); });
  if (number == kMaxExprInputs) {
    refuse(value, "the expression has more than ", kMaxExprInputs,
           " arrays and indices; expected at",
           " most that, so call lazy once for each array and reuse the result, or compute a part",
           " into an array first");
  }
  return number;
}

Register Builder::take_scalar(ScalarSlot slot, std::uint64_t identity) {
  const Register number = place_among(term_->scalar_identities, identity,
                                      [&](std::uint64_t other) { return other == identity; });
  if (number == kMaxScalars) {
    refuse(value, "the expression has more than ", kMaxScalars, " scalars; expected at most that,",
           " so compute a part into an array first");
  }
  if (number == term_->scalars.size()) term_->scalars.push_back(slot);
  return number;
}

void Builder::broadcast_with(const Dims& other) {
  const bool is_longer = other.size() > term_->shape.size();
  const Dims& shorter = is_longer ? term_->shape : other;
  Dims shape = is_longer ? other : term_->shape;
  for (int axis = 0; axis < shorter.size(); ++axis) {
    std::int64_t& length = shape[axis + shape.size() - shorter.size()];
    if (length == 1) length = shorter[axis];
    if (shorter[axis] != 1 && shorter[axis] != length) {
      refuse(value, "shapes ", term_->shape, " and ", other, " do not broadcast; expected",
             " lengths that are equal or 1, counting from the last axis");
    }
  }
  term_->shape = shape;
}

// The shape, the device and the join that the term belongs to.
void Builder::take_place(const Term& term) {
  if (term_->shape.empty()) {
    for (const std::int64_t length : term.shape) term_->shape.push_back(length);
  } else if (!term.shape.empty() && term.shape != term_->shape) {
    broadcast_with(term.shape);
  }

  if (term.device && term_->device && term.device != term_->device) {
    refuse(value, "the arrays are on ", *term_->device, " and ", *term.device,
           "; expected one device, so copy one of them, or pass a number as a scalar");
  }
  if (term.device) term_->device = term.device;

  if (term.trace != 0 && term_->trace != 0 && term.trace != term_->trace) {
    refuse(value, "the values come from two joins; expected a join to use only its own arguments");
  }
  if (term.trace != 0) term_->trace = term.trace;
}

Program part_of(const Program& whole, std::vector<Value> results) {
  Term term;
  term.code.append(whole.code);
  Builder builder("a part");
  builder.take(term);
  Program part = builder.program_of(std::move(results));
  part.inputs = whole.inputs, part.scalars = whole.scalars;
  return part;
}

Expr binade_of(const Expr& x) {
  Builder builder("binade");
  if (x.dtype() != DType::float32 && x.dtype() != DType::float64)
    builder.refuse(type, "the operand has type ", x.dtype(), "; expected float32 or float64");
  const Register power = builder.emit(Op::binade, builder.take(Term::of(x)).re);
  return builder.finish({x.dtype(), power, power});
}

Expr expanded(const Expr& x, const Dims& shape, Device device) {
  const auto frame = scalar_term(DType::boolean, {}, {});
  frame->shape = shape;
  frame->device = device;
  Builder builder("expand");
  const Value value = builder.take(Term::of(x));
  builder.take(*frame);
  return builder.finish(value);
}

}  // namespace axfold::detail
