// Presents any input to the leaves as planes: in place where it can, else copied into a tile that
// stays in the L1 cache. It knows no reducer.
#pragma once

#include <optional>

#include "cpu/evaluator.hpp"

namespace axfold::detail::cpu {

class Stager {
 public:
  Stager(const Schedule& schedule, const Call& call, std::byte* scratch);

  // As many of the first positions as the schedule's fused leaf can read in place; maybe none.
  [[nodiscard]] Block in_place(const Patch& patch) const;

  // Computes an expression's values, for `tile` or `line` to present. Returns them too if the
  // schedule's fused_values can take them, and otherwise no positions.
  Block evaluate(const Patch& patch) const;  // NOLINT(modernize-use-nodiscard)

  // For VectorLeaves::fold. The patch must fit a tile, which the next call overwrites.
  [[nodiscard]] Block tile(const Patch& patch, const FoldKernels& kernels) const;

  // For ScalarLeaves::fold.
  [[nodiscard]] Block line(const Patch& patch, const FoldKernels& kernels) const;

 private:
  const Schedule& schedule_;
  const Call& call_;
  std::byte* scratch_;
  std::optional<Evaluator> evaluator_;
};

}  // namespace axfold::detail::cpu
