// The expressions of one call as one program, and the way from others of the same structure to
// its arguments.
#pragma once

#include <array>
#include <bitset>
#include <span>
#include <string_view>
#include <vector>

#include "expr/term.hpp"
#include "plan/layout.hpp"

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
    std::bitset<kMaxExprInputs> has_address;
    std::bitset<kMaxScalars> has_scalar;
  };

  // Keeps none of their arrays alive. Errors name the operation.
  Fusion(std::span<const Expr> operands, std::string_view operation);

  [[nodiscard]] const Program& program() const { return program_; }
  // At least one.
  [[nodiscard]] const std::vector<Input>& inputs() const { return inputs_; }
  [[nodiscard]] const Dims& shape() const { return shape_; }
  [[nodiscard]] Device device() const { return device_; }

  // The input with the most bytes in memory, and its layout in the whole shape.
  [[nodiscard]] std::size_t leader() const;
  [[nodiscard]] View model() const;
  [[nodiscard]] std::vector<Operand> operands(const Layout& layout) const;

  // Whether it only loads one array of the whole shape, which needs no program.
  [[nodiscard]] bool is_plain() const;

  // Throws if the structure or a layout differs. It allocates nothing.
  [[nodiscard]] Arguments arguments_of(std::span<const Expr> operands) const;
  // The same for one operand. `role` names it.
  void bind(std::size_t operand, const Expr& given, Arguments& arguments) const;
  void bind(std::size_t operand, const View& given, std::string_view role,
            Arguments& arguments) const;
  void bind(std::size_t operand, const ViewOrExpr& given, std::string_view role,
            Arguments& arguments) const;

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
