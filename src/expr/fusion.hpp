// The expressions of one reduction as one program, and the way from others of the same structure to
// its arguments.
#pragma once

#include <array>
#include <span>
#include <string_view>
#include <vector>

#include "expr/term.hpp"

namespace axfold::detail {

class Fusion {
 public:
  struct Input {
    View view;
    bool is_index;
  };

  // What differs between expressions of one structure.
  struct Arguments {
    std::array<const std::byte*, kMaxExprInputs> addresses{};  // null for an index
    std::array<ScalarSlot, kMaxScalars> scalars;
  };

  // Keeps none of their arrays alive. Errors name the operation.
  Fusion(std::span<const Expr> operands, std::string_view operation);

  [[nodiscard]] const Program& program() const { return program_; }
  // At least one.
  [[nodiscard]] const std::vector<Input>& inputs() const { return inputs_; }
  [[nodiscard]] const Dims& shape() const { return shape_; }
  [[nodiscard]] Device device() const { return device_; }

  // Whether it only loads one array of the whole shape, which needs no program.
  [[nodiscard]] bool is_plain() const;

  // Throws if the structure or a layout differs. It allocates nothing.
  [[nodiscard]] Arguments arguments_of(std::span<const Expr> operands) const;

 private:
  // One operand, and where its inputs and scalars are among the whole program's.
  struct Part {
    std::vector<Instruction> code;
    Value value;
    Dims shape;
    std::optional<Device> device;
    std::vector<std::size_t> inputs;
    std::vector<std::size_t> scalars;
  };

  Program program_;
  std::vector<Input> inputs_;
  std::vector<Part> parts_;
  Dims shape_;
  Device device_;
};

}  // namespace axfold::detail
