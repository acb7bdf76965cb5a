// Shares the subtrees of a chunk among threads.
//
// Were each a reduction of its own, threads would meet once for each, and the short ones would get
// too few. So they are cut into pieces that one thread folds alone, long ones first, which makes
// long streams and few joins, and shorter ones as the work runs out.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "axfold/array.hpp"
#include "axfold/detail/core/subtree.hpp"
#include "axfold/executor.hpp"

namespace axfold::detail::cpu {

class SubtreeTasks {
 public:
  using FoldPiece = std::function<void(const Subtree& piece)>;
  // Leaves the join of two subtrees of this length in the left one.
  using JoinPieces = std::function<void(char* left, const char* right, int64 length)>;

  // `position_bytes` is what one position of all sequences has to read.
  SubtreeTasks(std::span<const Subtree> subtrees, int threads, int64 position_bytes,
               int64 buffer_bytes);

  [[nodiscard]] const std::vector<Subtree>& pieces() const { return pieces_; }

  // Where sequences are too short to cut, each subtree is a piece, which should use threads itself.
  [[nodiscard]] bool pieces_are_threaded() const { return threads_ == 1; }

  void run(Executor* executor, const FoldPiece& fold, const JoinPieces& join) const;

 private:
  void cut(int64 shortest);
  void add_buffers(int64 buffer_bytes);

  std::vector<Subtree> subtrees_;  // the longest first
  std::vector<Subtree> pieces_;    // of each in turn; its first has its buffer
  std::optional<Array> buffers_;
  int threads_;
};

}  // namespace axfold::detail::cpu
