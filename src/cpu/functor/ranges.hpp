// What the tilings of fold and segment_fold share: folding a range of positions with the caller's
// leaves, a subtree at a time.
#pragma once

#include <array>

#include "axfold/detail/functor/tiling.hpp"
#include "base/float_environment.hpp"
#include "cpu/kernels/leaves.hpp"
#include "cpu/kernels/subtree_stack.hpp"
#include "cpu/tasks/aligned_scratch.hpp"
#include "cpu/tasks/executor.hpp"
#include "cpu/tasks/strips.hpp"

namespace axfold::detail::cpu {

inline constexpr int64 kLongestRow = int64{1} << kLongestRowBits;
inline constexpr int64 kLongestTable = int64{1} << kLongestTableBits;
inline constexpr int64 kStripBytes = 8 << 10;  // a few levels of the stack stay in the L1 cache
inline constexpr int64 kMinStrip = 16;  // fewer sequences do not repay a table, or a call to join
inline constexpr std::size_t kStateAlignment = 256;

// Which leaves suit a plan's layout.
struct FoldReading {
  explicit FoldReading(const FoldPlan& plan);

  // In every operand, this many outputs are evenly spaced, and this many positions.
  int64 band;
  int64 run;
  bool across = false;  // whether blocks are a few positions of many sequences
  bool uses_rows = false;
  bool uses_columns = false;
  int64 table_length = kLongestTable;
};

// One thread's. A slot holds a strip's states.
class RangeFolder {
 public:
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-member-init): the table is filled before it is read
  RangeFolder(const FoldPlan& plan, const FoldLeaves& leaves, const FoldReading& reading,
              std::byte* stack, int64 slot_bytes)
      : plan_(plan), leaves_(leaves), reading_(reading), stack_(stack), slot_bytes_(slot_bytes) {}

  // Leaves the states in the stack's first slot. Positions count from `origin`.
  void fold(Strip strip, int64 origin, int64 first, int64 end);

  // Joins adjacent slots into the first. All but the last are subtrees of one size.
  void merge(Strip strip, std::byte* first, int64 count) const;

  // Each result goes `offset` beyond its sequence's place.
  void finish(Strip strip, const std::byte* states, int64 length, int64 offset) const;

 private:
  [[nodiscard]] std::byte* slot(int64 level) const { return stack_ + level * slot_bytes_; }

  int64 fold_block(Strip strip, int64 origin, int64 position, int64 end, std::byte* states);
  void fill_table(int64 first, int64 count);

  const FoldPlan& plan_;
  const FoldLeaves& leaves_;
  const FoldReading& reading_;
  std::byte* stack_;
  int64 slot_bytes_;
  DefaultFloatEnvironment environment_;
  std::array<int64, kLongestTable * kMaxFusedViews> table_;
  int64 even_entries_ = 0;  // so many of the table's entries serve any block within a run
};

}  // namespace axfold::detail::cpu
