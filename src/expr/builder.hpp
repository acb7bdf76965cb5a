// Makes one term out of others and some new instructions.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "base/fail.hpp"
#include "expr/term.hpp"

namespace axfold::detail {

class Builder {
 public:
  // Errors name the operation.
  explicit Builder(std::string_view operation) : operation_(operation) {}

  // Takes in a term's code, arrays and scalars, and broadcasts its shape with the others'.
  Value take(const Term& term);

  // The same, converted to a type that is not a narrow float. A weak integer must fit.
  Value take(const Term& term, DType dtype);

  // Complex converts only to complex, or to bool.
  Value convert(Value from, DType dtype);

  // An instruction whose type follows from its arguments'.
  Register emit(Op op, Register a, Register b = 0, Register c = 0);
  Register constant(Register number, DType dtype);

  // Each drops the instructions that no result needs. The first ends the builder's use.
  Expr finish(Value result);
  Program program_of(std::vector<Value> results);

  // What has been taken in.
  [[nodiscard]] const Term& term() const { return *term_; }

  template <class... Parts>
  [[noreturn]] void refuse(Error::Kind kind, const Parts&... parts) const {
    fail(kind, operation_, ": ", parts...);
  }

 private:
  void keep_only(std::span<Value> results);
  Register append(Instruction instruction);
  Register cast(Register x, DType dtype);
  Register take_input(const std::shared_ptr<const ExprInput>& input);
  Register take_scalar(ScalarSlot slot, std::uint64_t identity);
  void broadcast_with(const Dims& other);
  void take_place(const Term& term);

  [[nodiscard]] DType type_of(Register x) const { return term_->code[x].type; }

  std::string_view operation_;
  std::shared_ptr<Term> term_ = std::make_shared<Term>();
};

// What gives some of a program's values, with the same inputs and scalars.
Program part_of(const Program& whole, std::vector<Value> results);

}  // namespace axfold::detail
