// An expression as back ends see it: straight-line code over real numbers.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "axfold/dtype.hpp"

namespace axfold::detail {

// For the operands of one reduction together, and for a join on its own.
inline constexpr std::size_t kMaxInstructions = 512;
inline constexpr std::size_t kMaxExprInputs = 16;  // arrays and indices
inline constexpr std::size_t kMaxScalars = 64;     // a complex one counts twice
inline constexpr std::size_t kMaxOperands = 16;

// From `cast` on, each is the function of its name in axfold/detail/core/operations.hpp. A number
// is an integer or a float, and bits are an integer or a bool. Arguments have one type, which is
// the result's, unless noted.
enum class Op : std::uint8_t {
  // Part arguments[1] (0 real, 1 imaginary) of Problem::inputs[arguments[0]]. A narrow float
  // becomes float32, a stored boolean is true unless 0, and an index is int64.
  input,
  // In a join: part arguments[1] of the value of operand arguments[0] in that state.
  left,
  right,
  scalar,    // slot arguments[0] of the call's scalars
  constant,  // the whole number arguments[0]

  cast,               // any type to another
  round_to_float16,   // floats; gives float32
  round_to_bfloat16,  // the same
  negative,           // numbers
  abs,                // floats and signed integers
  invert,             // bits
  sqrt,               // floats
  exp,                // floats
  log,                // floats
  expm1,              // floats
  log1p,              // floats
  tanh,               // floats
  sigmoid,            // floats
  erf,                // floats
  sin,                // floats
  cos,                // floats
  binade,             // floats
  is_nan,             // floats; gives bool
  is_finite,          // the same

  add,           // numbers
  subtract,      // numbers
  multiply,      // numbers
  divide,        // floats
  floor_divide,  // numbers
  remainder,     // numbers
  minimum,       // numbers
  maximum,       // numbers
  hypot,         // floats
  pow,           // floats
  bit_and,       // bits
  bit_or,        // bits
  bit_xor,       // bits
  left_shift,    // integers
  right_shift,   // integers
  equal,         // any type; gives bool
  not_equal,     // the same
  less,          // the same
  less_equal,    // the same

  select,  // a bool, then two of any type
};

// How many of an instruction's arguments are registers.
constexpr std::size_t arity_of(Op op) {
  if (op < Op::cast) return 0;
  if (op < Op::add) return 1;
  return op < Op::select ? 2 : 3;
}

std::string_view name_of(Op op);

// The value of the instruction of that number.
using Register = std::uint16_t;

struct Instruction {
  Op op;
  DType type;                           // of its value: bool, an integer, float32 or float64
  std::array<Register, 3> arguments{};  // earlier registers; 0 where unused

  friend bool operator==(const Instruction&, const Instruction&) = default;
};

// A complex value is two registers. A real one has `im` equal to `re`. With six bytes, it would be
// returned through memory.
struct alignas(8) Value {
  DType dtype;  // as an array of it would be stored; a narrow float's register is float32
  Register re;
  Register im;

  friend bool operator==(const Value&, const Value&) = default;
};

// No instruction is repeated or unused, but an input or a scalar may be unused.
struct Program {
  std::vector<Instruction> code;
  std::vector<Value> results;  // they may share registers
  std::size_t inputs = 0;      // the first so many of Problem::inputs; none in a join
  std::size_t scalars = 0;

  friend bool operator==(const Program&, const Program&) = default;
};

// Roughly, in additions.
std::int64_t cost_of(const Program& program);

// A scalar's value, in the low bytes, in its instruction's type. A bool is 0 or 1.
using ScalarSlot = std::uint64_t;

}  // namespace axfold::detail
