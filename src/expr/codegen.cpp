#include "expr/codegen.hpp"

#include <vector>

#include "base/dtypes.hpp"
#include "base/fail.hpp"
#include "expr/promotion.hpp"

namespace axfold::detail {
namespace {

std::string instruction_source(const Instruction& instruction, const Program& program,
                               std::span<const DType> inputs, std::string_view scalars) {
  const auto [op, dtype, arguments] = instruction;
  const std::string_view type = computed_name_of(dtype);
  const auto [number, part, unused] = arguments;
  const auto part_of = [imaginary = part == 1](DType whole) {
    return is_complex(whole) ? (imaginary ? ".im" : ".re") : "";
  };
  switch (op) {
    case Op::input:
      return text("convert<", type, ">(", field_of("x", number, inputs.size()),
                  part_of(inputs[number]), ')');
    case Op::left:
    case Op::right:
      return field_of(name_of(op), number, program.results.size()) +
             part_of(program.results[number].dtype);
    case Op::scalar: return text("scalar_in<", type, ">(", scalars, '[', number, "])");
    case Op::constant: return text(number);
    case Op::cast: return text("op::cast<", type, ">(r", number, ')');
    default: break;
  }
  std::string call = text("op::", name_of(op), '(');
  for (std::size_t i = 0; i < arity_of(op); ++i) call += text(i > 0 ? ", r" : "r", arguments[i]);
  return call + ')';
}

}  // namespace

std::string nest(std::span<const std::string> parts, std::string_view open, char close) {
  std::string nested = parts.front();
  for (const std::string& part : parts.subspan(1)) nested = text(open, nested, ", ", part, close);
  return nested;
}

std::string field_of(std::string_view whole, std::size_t number, std::size_t count) {
  std::string field(whole);
  for (std::size_t later = number + 1; later < count; ++later) field += ".first";
  return number > 0 ? field + ".second" : field;
}

std::string_view computed_name_of(DType dtype) {
  return dtype == DType::boolean ? "bool" : source_name_of(widened(dtype));
}

std::string body_source(const Program& program, std::span<const DType> inputs,
                        std::string_view scalars) {
  std::string body;
  for (std::size_t number = 0; number < program.code.size(); ++number) {
    const Instruction& instruction = program.code[number];
    body += text("    const ", computed_name_of(instruction.type), " r", number, " = ",
                 instruction_source(instruction, program, inputs, scalars), ";\n");
  }
  std::vector<std::string> results;
  for (const auto [dtype, re, im] : program.results) {
    results.push_back(is_complex(dtype) ? text("{r", re, ", r", im, '}') : text('r', re));
  }
  return text(body, "    return ", nest(results, "{", '}'), ";\n");
}

}  // namespace axfold::detail
