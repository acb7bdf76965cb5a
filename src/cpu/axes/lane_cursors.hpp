// Subtrees of one sequence that is made of long runs. Each lane is at another place in its run, so
// each has an address of its own, and only a batch that spans two runs is copied.
#pragma once

#include "cpu/tiles/input_reader.hpp"

namespace axfold::detail::cpu {

class LaneCursors {
 public:
  // The patch has a spacing and whole batches. Runs are adjacent elements, and at least a batch.
  LaneCursors(const Operand& input, const std::byte* data, const Patch& patch)
      : walk_(input.reduced),
        sequence_(data + input.kept.offset(patch.output)),
        lanes_(patch.lanes),
        remaining_(patch.positions) {
    for (int64 lane = 0; lane < lanes_; ++lane) enter(lane, patch.position + lane * patch.spacing);
  }

  // Points a block for fused_rows at the next positions. Returns false if there are none.
  bool next(Block& block);

 private:
  static constexpr int64 kMaxLanes = 16;
  static constexpr int64 kMaxBatchBytes = kRowBatch * sizeof(Complex<double>);

  struct Cursor {
    const std::byte* at;
    int64 left;  // in this run
    int64 end;   // the position after it
  };

  void enter(int64 lane, int64 position);

  const Walk& walk_;
  const std::byte* sequence_;
  int64 lanes_;
  int64 remaining_;
  Cursor cursors_[kMaxLanes];
  const std::byte* rows_[kMaxLanes];
  std::byte seams_[kMaxLanes][kMaxBatchBytes];
};

}  // namespace axfold::detail::cpu
