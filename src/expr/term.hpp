// What an Expr is made of. It holds its whole program rather than pointers to its operands, so
// nothing that builds, reads or destroys one recurses.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "axfold/expr.hpp"
#include "base/small_vector.hpp"
#include "plan/program.hpp"

namespace axfold::detail {

bool has_same_elements(const View& a, const View& b);

// An input of a program. An index is an array of bytes that nothing reads, whose offsets count.
struct ExprInput {
  explicit ExprInput(const View& view) : array(view) {}  // NOLINT(modernize-pass-by-value)

  [[nodiscard]] bool is_same_input(const ExprInput& other) const {
    if (is_index) return other.is_index && array.shape() == other.array.shape();
    return identity == other.identity && has_same_elements(array, other.array);
  }

  View array;
  bool is_index = false;
  const void* identity = this;  // or the object that stands for the array in another language
};

// Two uses are one input, or one scalar, only if they have one identity. Were addresses or values
// to decide that, new ones could change the structure that a plan was made for.
struct Term {
  Term() {}  // NOLINT(*-use-equals-default, *-member-init): make_shared would clear it all

  SmallVector<Instruction, 8> code;  // none is repeated or unused
  Value value{};
  SmallVector<std::shared_ptr<const ExprInput>, 4> inputs;
  SmallVector<ScalarSlot, 4> scalars;
  SmallVector<std::uint64_t, 4> scalar_identities;
  Dims shape;
  std::optional<Device> device;
  std::uint64_t trace = 0;  // the identity of the join whose placeholders it uses, if any
  bool is_weak = false;     // then it is one scalar: bool, int64, uint64, float64 or complex128

  [[nodiscard]] DType dtype() const { return value.dtype; }

  static const Term& of(const Expr& expr) { return *expr.term_; }
  static Expr share(std::shared_ptr<const Term> term) { return Expr(std::move(term)); }
};

// Never 0, and never the same twice.
std::uint64_t new_identity();

// A term whose value has one instruction for each part: `op` with arguments `number` and the part.
std::shared_ptr<Term> primitive(Op op, std::size_t number, DType dtype);

Expr input_term(std::shared_ptr<const ExprInput> input, DType dtype);

// `im` is ignored unless the type is complex.
std::shared_ptr<Term> scalar_term(DType dtype, ScalarSlot re, ScalarSlot im);

// The largest power of two that does not exceed a positive normal number.
Expr binade_of(const Expr& x);

// Broadcast with `shape`. If it has no device of its own, it gets this one.
Expr expanded(const Expr& x, const Dims& shape, Device device);

// Counts along the first of the axes, of which the others have length 1.
std::shared_ptr<const ExprInput> index_input(const Dims& shape);

}  // namespace axfold::detail
