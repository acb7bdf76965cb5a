// Reductions of several operands in step, by a join that is written with expressions.
#pragma once

#include <concepts>
#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "axfold/array.hpp"
#include "axfold/axes.hpp"
#include "axfold/detail/host/export.hpp"
#include "axfold/executor.hpp"
#include "axfold/expr.hpp"
#include "axfold/scalar.hpp"
#include "axfold/slices.hpp"

namespace axfold {
namespace detail {
struct Trace;
}  // namespace detail

using Exprs = std::vector<Expr>;

// An associative function from two states to one, traced. It need not commute: the left state
// always comes earlier. A state has one value for each operand, of that operand's type, or of
// float32 if that is a narrower float.
class AXFOLD_API Join {
 public:
  // Calls function(left, right) once, with placeholders. It returns Exprs, or one Expr for one
  // operand, and may use scalars but no arrays. Only the operands' types matter.
  template <class Function>
  Join(const Exprs& operands, const Function& function) {
    const Sides sides = placeholders(operands);
    record(sides, Exprs{function(sides.left, sides.right)});
  }

 private:
  friend struct detail::Trace;

  struct Sides {
    Exprs left;
    Exprs right;
  };

  static Sides placeholders(const Exprs& operands);
  void record(const Sides& sides, const Exprs& results);

  std::shared_ptr<const detail::Trace> trace_;
};

// Each is as in Options, but for the two lists, which are empty or have one entry for each operand.
struct ReduceOptions {
  Axes axes = Axes::all();
  bool keepdims = false;
  std::vector<View> outs = {};
  // Joined once, on the left, at the end. Only an empty sequence needs them.
  std::vector<Scalar> initial = {};
  int threads = 0;
  Stream stream = nullptr;
  Workspace workspace = {};
  Executor* executor = nullptr;
  std::optional<View> offsets = std::nullopt;
  std::optional<Prefixes> prefixes = std::nullopt;
  std::optional<Windows> windows = std::nullopt;
  std::optional<Groups> groups = std::nullopt;
};

// What may change between runs of a ReducePlan.
struct ReduceRunOptions {
  Stream stream = nullptr;
  Workspace workspace = {};
  // They replace the plan's, which it must have been made with.
  std::vector<Scalar> initial = {};
  Executor* executor = nullptr;
  // Each replaces the plan's, whose type and layout it must have.
  std::optional<View> offsets = std::nullopt;
  std::optional<View> labels = std::nullopt;
};

// To `reduce` what a Plan is to the statistics.
class AXFOLD_API ReducePlan {
 public:
  ReducePlan(const Exprs& operands, const Join& join, const ReduceOptions& options = {});

  // The operands and the join have the structure and layouts of the plan's, with any addresses and
  // scalars.
  void run(std::span<const Expr> operands, const Join& join, std::span<const View> outs,
           const ReduceRunOptions& options = {}) const;

  [[nodiscard]] const Dims& result_shape() const;
  [[nodiscard]] DType result_dtype(std::size_t operand = 0) const;
  [[nodiscard]] Device device() const;
  [[nodiscard]] std::size_t workspace_bytes() const;
  [[nodiscard]] std::string explain() const;

 private:
  class Implementation;
  std::shared_ptr<const Implementation> implementation_;
};

// The operands broadcast together. Each result has its operand's type, but float8 gives float32.
AXFOLD_API std::vector<Array> reduce(const Exprs& operands, const Join& join,
                                     const ReduceOptions& options = {});

// join(left, right) takes Exprs. A constraint that said so would instantiate, on lists, a generic
// lambda that is meant for the next overload.
template <class Function>
std::vector<Array> reduce(const Exprs& operands, const Function& join,
                          const ReduceOptions& options = {}) {
  return reduce(operands, Join(operands, join), options);
}

// One operand needs no lists: join(left, right) takes and returns an Expr.
template <class Operand, class Function>
  requires std::same_as<Operand, Expr> || std::derived_from<Operand, View>
Array reduce(const Operand& operand, const Function& join, const ReduceOptions& options = {}) {
  const auto on_lists = [&](const Exprs& left, const Exprs& right) -> Expr {
    return join(left[0], right[0]);
  };
  return reduce(Exprs{operand}, on_lists, options).front();
}

}  // namespace axfold
