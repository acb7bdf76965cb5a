// Presents any input to the leaves as planes: in place where it can, else copied into a tile that
// stays in the L1 cache. It knows no reducer.
#pragma once

#include <optional>

#include "cpu/schedule.hpp"

namespace axfold::detail::cpu {

// Some positions for each of some lanes. Lane i starts at `position` of sequence `output` + i, or,
// given a spacing, at `position` + i * spacing of sequence `output`.
struct Patch {
  int64 output;
  int64 position;
  int64 lanes;
  int64 positions;
  int64 spacing;
};

class Stager {
 public:
  Stager(const Schedule& schedule, const Call& call, std::byte* scratch)
      : schedule_(schedule), call_(call), scratch_(scratch) {}

  // As many of the first positions as the schedule's fused leaf can read in place; maybe none.
  [[nodiscard]] Block in_place(const Patch& patch) const;

  // For VectorLeaves::fold. The patch must fit a tile, which the next call overwrites.
  [[nodiscard]] Block tile(const Patch& patch, const FoldKernels& kernels) const;

  // For ScalarLeaves::fold.
  [[nodiscard]] Block line(const Patch& patch, const FoldKernels& kernels) const;

 private:
  const Schedule& schedule_;
  const Call& call_;
  std::byte* scratch_;
};

}  // namespace axfold::detail::cpu
