// Presents any input to the leaves as planes: in place where it can, else copied into a tile that
// stays in the L1 cache. It knows no reducer.
#pragma once

#include <optional>

#include "cpu/axes/schedule.hpp"
#include "cpu/tiles/evaluator.hpp"

namespace axfold::detail::cpu {

class TileLoader {
 public:
  TileLoader(const Schedule& schedule, const Call& call, std::byte* scratch);

  // As many of the first positions as the schedule's fused leaf or condenser should read in place.
  [[nodiscard]] std::optional<Block> in_place(const Patch& patch) const;

  // Computes an expression's values, if there is one, for the functions below to present.
  void evaluate(const Patch& patch) const;

  // Gathers or evaluates a patch that fits a tile. Returns it if the fused leaf or condenser can
  // take it.
  [[nodiscard]] std::optional<Block> prepare(const Patch& patch) const;

  // For VectorLeaves::fold. The patch must fit a tile, which the next call overwrites.
  [[nodiscard]] Block tile(const Patch& patch, const FoldKernels& kernels) const;

  // For VectorLeaves::fold_lines, likewise.
  [[nodiscard]] Block lines(const Patch& patch, const FoldKernels& kernels) const;

  // For ScalarLeaves::fold.
  [[nodiscard]] Block line(const Patch& patch, const FoldKernels& kernels) const;

 private:
  template <class Stage, class Present>
  Block load(int64 lanes, int64 positions, const FoldKernels& kernels, const Stage& stage,
             const Present& present) const;

  const Schedule& schedule_;
  const Call& call_;
  std::byte* scratch_;
  std::optional<Evaluator> evaluator_;
};

}  // namespace axfold::detail::cpu
