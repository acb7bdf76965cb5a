// One thread's part in one call: it walks units of work, and hands blocks to the leaves.
#pragma once

#include <atomic>

#include "cpu/axes/lanes.hpp"
#include "cpu/kernels/range_watch.hpp"

namespace axfold::detail::cpu {

// What a strip's entry among the witnesses holds until one of its splits settles it.
inline constexpr int64 kNoWitness = -1;

class Worker {
 public:
  // `scratch` is the whole call's.
  Worker(const Schedule& schedule, const Call& call, std::byte* scratch, int number);
  ~Worker();
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;

  // Writes the strip's results if the split is the only one, and else its partial states.
  void fold_unit(int64 strip, int64 split) const;

  // Writes results from the partial states of all splits.
  void merge_splits(Strip strip) const;

  // Writes all results, where sequences have no positions.
  void finish_empty() const;

 private:
  // These return whether the states that they leave are settled.
  // NOLINTNEXTLINE(modernize-use-nodiscard)
  bool fold_across(int64 strip, int64 split, const Patch& patch) const;
  [[nodiscard]] bool fold_along(int64 strip, int64 split, const Patch& patch) const;

  void prefetch_results(Strip strip) const;
  void fold_spread(Strip rows) const;
  void fold_tables(Strip strip) const;
  int64 fold_piece(Patch rest, int64 depth) const;
  int64 fold_nodes(const Patch& rest, int64 depth) const;
  void merge_output(int64 output) const;
  void finish_state(std::size_t fold, const std::byte* state, int64 output) const;
  void finish_lanes(std::size_t fold, const std::byte* states, Strip strip) const;
  void store_results(std::size_t fold, Strip strip, const std::byte* results) const;

  [[nodiscard]] bool bypasses_caches(std::size_t fold) const;
  [[nodiscard]] bool settled_elsewhere(int64 strip) const;
  [[nodiscard]] std::atomic_ref<int64> witness(int64 strip) const;
  [[nodiscard]] const Parameters& parameters(std::size_t fold) const;
  [[nodiscard]] std::byte* state(std::size_t fold, int64 depth) const;
  [[nodiscard]] std::byte* given_state(std::size_t fold, int64 output) const;
  [[nodiscard]] std::byte* partial(std::size_t fold, int64 split, int64 output) const;

  RangeWatch range_;
  const Schedule& schedule_;
  const std::vector<FoldKernels>& folds_;
  const Call& call_;
  std::byte* shared_;
  std::byte* own_;
  Lanes lanes_;
};

}  // namespace axfold::detail::cpu
