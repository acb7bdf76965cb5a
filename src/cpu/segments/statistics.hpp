// The folder of batches for the built-in statistics; see batch.hpp.
#pragma once

#include <vector>

#include "cpu/kernels/range_watch.hpp"
#include "cpu/segments/gatherer.hpp"

namespace axfold::detail::cpu {

class StatisticsFolder {
 public:
  struct Kernels {
    Kernels(const BatchTiles& tiles, const Target& target, int64 levels, ScratchArena& arena);

    std::vector<FoldKernels> folds;
    std::vector<StatePart> parts;  // one for each fold
    bool complex = false;          // whether the values are
    bool alone = false;  // whether one fold reads one array, and so needs no tile of lanes

    // Offsets in a worker's scratch.
    std::array<int64, 4> planes{};
    int64 unpacked = 0;
    int64 stored = 0;
  };

  StatisticsFolder(const BatchTiles& tiles, const Kernels& kernels, const Call& call,
                   std::byte* scratch);

  void fold(const Batch& batch);
  void finish(const Batch& batch) const;
  void save(const Batch& batch, const StateSlots& slots) const;
  void merge(std::span<const Merge> merges, int64 width, const StateSlots& slots) const;
  void finish(std::span<const Total> totals, int64 width, const StateSlots& slots) const;

 private:
  // The batch starts `done` positions into its ranges. These return false if the leaves cannot read
  // it where it is.
  [[nodiscard]] bool fold_rows_in_place(const Batch& batch, int64 done);
  [[nodiscard]] bool fold_columns_in_place(const Batch& batch, int64 done) const;
  void fold_tile(int64 lanes, int64 positions, int64 done) const;
  void stage(const FoldKernels& fold, Block& block) const;
  [[nodiscard]] const std::byte* close(std::size_t fold, const Batch& batch) const;
  template <class Owner>
  void deliver(std::size_t fold, std::span<const Owner> owners, int64 width) const;

  [[nodiscard]] Stack stack(std::size_t fold) const;
  [[nodiscard]] const Parameters& parameters(std::size_t fold) const {
    return call_.outputs[fold].parameters;
  }

  const BatchTiles& tiles_;
  const Kernels& kernels_;
  const Call& call_;
  std::byte* scratch_;
  Gatherer gatherer_;
  RangeWatch range_;
};

}  // namespace axfold::detail::cpu
