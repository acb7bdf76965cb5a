#include "cpu/tasks/subtree_tasks.hpp"

#include <algorithm>
#include <utility>

#include "axfold/reducer.hpp"
#include "cpu/kernels/subtree_stack.hpp"
#include "cpu/tasks/executor.hpp"

namespace axfold::detail::cpu {
namespace {

// A piece outweighs starting its streams, and joining its states while the other threads wait.
constexpr int64 kSmallestPieceBytes = 256 << 10;
constexpr int64 kReadPerJoinedByte = 32;
constexpr int64 kMinPiecesPerThread = 4;

}  // namespace

SubtreeTasks::SubtreeTasks(std::span<const Subtree> subtrees, int threads, int64 position_bytes,
                           int64 buffer_bytes)
    : subtrees_(subtrees.begin(), subtrees.end()), threads_(threads) {
  const int64 length = subtrees.back().first + subtrees.back().length;
  const int64 bytes = std::max(kSmallestPieceBytes, kReadPerJoinedByte * threads * buffer_bytes);
  const int64 shortest = bit_ceil(ceil_div(bytes, position_bytes));
  if (length / shortest < kMinPiecesPerThread * threads) threads_ = 1;
  if (threads_ == 1) {
    pieces_ = subtrees_;
    return;
  }
  std::ranges::sort(subtrees_, std::greater{}, &Subtree::length);
  cut(shortest);
  add_buffers(buffer_bytes);
}

// A subtree's pieces never grow, so each is aligned.
void SubtreeTasks::cut(int64 shortest) {
  int64 left = 0;
  for (const Subtree& subtree : subtrees_) left += subtree.length;
  for (const Subtree& subtree : subtrees_) {
    for (int64 done = 0; done < subtree.length;) {
      const int64 share = std::max(bit_floor(2 * left / (3 * int64{threads_})), shortest);
      const int64 length = std::min(share, bit_floor(subtree.length - done));
      pieces_.push_back({subtree.first + done, length, done == 0 ? subtree.buffer : nullptr});
      done += length;
      left -= length;
    }
  }
}

void SubtreeTasks::add_buffers(int64 buffer_bytes) {
  const auto pitch = round_up(static_cast<std::size_t>(buffer_bytes), kMaxStateBytes);
  std::size_t room = (pieces_.size() - subtrees_.size()) * pitch + kMaxStateBytes;
  void* data = buffers_.emplace(Dims{room}, DType::uint8).mutable_data();
  auto* next = static_cast<char*>(std::align(kMaxStateBytes, 0, data, room));
  for (Subtree& piece : pieces_) {
    if (piece.buffer == nullptr) piece.buffer = std::exchange(next, next + pitch);
  }
}

void SubtreeTasks::run(Executor* executor, const FoldPiece& fold, const JoinPieces& join) const {
  const auto fold_piece = [&](int /*worker*/, int64 task) {
    fold(pieces_[static_cast<std::size_t>(task)]);
  };
  // The largest pieces come first, so the threads end together.
  parallel_for(executor, threads_, std::ssize(pieces_), fold_piece, TaskOrder::ascending);
  auto next = pieces_.begin();
  for (const Subtree& subtree : subtrees_) {
    SubtreeStack waiting;
    char* buffers[64];
    for (int64 done = 0; done < subtree.length; done += next++->length) {
      buffers[waiting.depth()] = next->buffer;
      waiting.push(next->length, false, [&](int64 level, int64 length, int64) {
        join(buffers[level], buffers[level + 1], length);
      });
    }
  }
}

}  // namespace axfold::detail::cpu
