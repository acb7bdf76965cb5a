// A worker's stacks of vector states, one for each fold, and how positions get onto them.
//
// `taken` is how many positions a stack has counted. It falls behind those read where they are
// condensed, so each function that reads returns the new count.
#pragma once

#include "cpu/axes/tile_loader.hpp"

namespace axfold::detail::cpu {

class Lanes {
 public:
  // `scratch` is the worker's own.
  Lanes(const Schedule& schedule, const Call& call, std::byte* scratch)
      : schedule_(schedule),
        folds_(schedule.kernels.folds),
        call_(call),
        own_(scratch),
        loader_(schedule, call, scratch) {}

  // Reads the patch's positions from `done` to `end`, in place or a tile at a time.
  int64 fold(const Patch& patch, int64 done, int64 end, int64 taken,
             int64 first_lane = 0) const;  // NOLINT(modernize-use-nodiscard)

  // Reads lanes along their length, each `subtree` positions into a lane of the empty low levels.
  void fold_lines(const Patch& patch, int64 subtree) const;

  // Does so to all of a patch that is whole batches, on empty stacks.
  [[nodiscard]] int64 fold_rows_as_lines(Patch patch) const;

  // Reads whole tables, or a part of one, in place. Returns false, and reads nothing, if they end
  // too near the input's end.
  [[nodiscard]] bool fold_tables(Strip strip) const;

  // Hands a block to the fused leaf or the condenser, and leaves in it how many positions that
  // read.
  int64 take(Block& block, int64 taken, int64 first_lane = 0) const;

  // Joins all that waits on a stack into its highest level, and returns that.
  [[nodiscard]] std::byte* close(std::size_t fold, int64 lanes, int64 taken) const;

  [[nodiscard]] Stack stack(std::size_t fold, int64 first_lane = 0) const;
  [[nodiscard]] const TileLoader& loader() const { return loader_; }

 private:
  // For reading `part` of the patch `whole`, as if the strip's memory were read in order.
  [[nodiscard]] Lookahead lookahead(const Patch& whole, const Patch& part) const;
  [[nodiscard]] int64 fold_tile(const Patch& patch, const Lookahead& ahead, int64 taken,
                                int64 first_lane) const;
  int64 condense(Block& block, int64 taken, int64 first_lane) const;
  [[nodiscard]] const Parameters& parameters(std::size_t fold) const {
    return call_.outputs[fold].parameters;
  }

  const Schedule& schedule_;
  const std::vector<FoldKernels>& folds_;
  const Call& call_;
  std::byte* own_;
  TileLoader loader_;
};

}  // namespace axfold::detail::cpu
