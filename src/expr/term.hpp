// What an Expr is made of. It holds its whole program rather than pointers to its operands, so
// nothing that builds, reads or destroys one recurses.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "axfold/expr.hpp"
#include "plan/program.hpp"

namespace axfold::detail {

// An input of a program. An index is an array of bytes that nothing reads, whose offsets count.
struct ExprInput {
  Array array;
  bool is_index = false;

  [[nodiscard]] bool is_same_input(const ExprInput& other) const {
    return this == &other || (is_index && other.is_index && array.shape() == other.array.shape());
  }
};

// Two uses are one input, or one scalar, only if they come from the same Expr. Were addresses or
// values to decide that, new ones could change the structure that a plan was made for.
struct Term {
  Program program;
  std::vector<std::shared_ptr<const ExprInput>> inputs;
  std::vector<ScalarSlot> scalars;
  std::vector<std::uint64_t> scalar_identities;
  Dims shape;
  std::optional<Device> device;
  std::uint64_t trace = 0;  // the identity of the join whose placeholders it uses, if any
  bool is_weak = false;     // then it is one scalar: bool, int64, uint64, float64 or complex128

  [[nodiscard]] DType dtype() const { return program.results[0].dtype; }

  static const Term& of(const Expr& expr) { return *expr.term_; }
  static Expr share(Term term) { return Expr(std::make_shared<const Term>(std::move(term))); }
};

// Never 0, and never the same twice.
std::uint64_t new_identity();

// A term whose value has one instruction for each part: `op` with arguments `number` and the part.
Term primitive(Op op, std::size_t number, DType dtype);

// `im` is ignored unless the type is complex.
Term scalar_term(DType dtype, ScalarSlot re, ScalarSlot im);

// Counts along the first of the axes, of which the others have length 1.
std::shared_ptr<const ExprInput> index_input(const Dims& shape);

}  // namespace axfold::detail
