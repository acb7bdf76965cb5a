#include "cpu/matmul/backend.hpp"

#include <algorithm>
#include <utility>

#include "base/float_environment.hpp"
#include "cpu/kernels/subtree_stack.hpp"
#include "cpu/kernels/target.hpp"
#include "cpu/tasks/aligned_scratch.hpp"
#include "cpu/tasks/executor.hpp"
#include "cpu/tasks/strips.hpp"
#include "cpu/tasks/threads.hpp"
#include "cpu/tiles/input_reader.hpp"
#include "cpu/tiles/store.hpp"
#include "plan/layout.hpp"

namespace axfold::detail::cpu {
namespace {

// A task computes a block of outputs. Each factor is read once for each block along the other.
constexpr int64 kBlockRows = 256;
constexpr int64 kBlockColumnBytes = 1024;
// A strip of so many positions of the right factor fits the L1 cache.
constexpr int64 kTilePositions = 256;
// With no more rows, reading the right factor takes longer than multiplying. It is then read in
// long runs if its columns are adjacent, and else transposed in tiles that leave room for their
// source.
constexpr int64 kFewRows = 16;
constexpr int64 kStreamedRunBytes = 16 << 10;
constexpr int64 kStreamedRuns = 8;
constexpr int64 kFewRowsTilePositions = 128;
// More than this would pay for a thread with less than one element.
constexpr int64 kMaxWorkPerElement = 1 << 20;
// About how many times faster a thread is than on the general path, given as many rows.
constexpr int64 kMaxGainOfRows = 4;
// The hardware follows so many streams of results.
constexpr int64 kRowsStoredTogether = 8;
// What InputReader may add to each side of a tile.
constexpr int64 kTilePadding = 32;

class MatmulBackend final : public Backend {
 public:
  MatmulBackend(MatmulProblem problem, const Target& target)
      : problem_(std::move(problem)),
        fold_(problem_.factors.folds[0]),
        sum_(problem_.factors, fold_, target, fold_.accumulator),
        left_(target, input(problem_.left).dtype, fold_.accumulator),
        right_(target, input(problem_.right).dtype, fold_.accumulator),
        multiply_(primitives_of(target).matmul_kernel(fold_.accumulator)),
        storer_(primitives_of(target).storer(fold_.result)),
        spec_{target, problem_.factors.inputs, input(problem_.right), Pattern::columns},
        strip_(kStripVectors * right_.vector_lanes) {
    choose_blocks();
    const auto tile_bytes = [&](int64 lanes) {
      return (lanes + kTilePadding) * (spec_.positions + kTilePadding) * right_.lane_bytes;
    };
    level_bytes_ = block_rows_ * block_columns_ * right_.lane_bytes;
    reserve(worker_bytes_, level_bytes_ * (levels_for(problem_.factors.length) + 1));
    low_levels_ = reserve(worker_bytes_, kLowLevelBytes * levels_for(spec_.positions));
    left_tile_ = reserve(worker_bytes_, tile_bytes(block_rows_));
    right_tile_ = reserve(worker_bytes_, tile_bytes(tile_columns_));
    buffer_ = reserve(worker_bytes_, tile_bytes(std::max(block_rows_, tile_columns_)));
  }

  void run(const Call& call) const override {
    const auto [rows, columns] = problem_.rows_and_columns(call.outputs[0].walk);
    const Operand out{fold_.result, rows, columns, {}};
    const Strips down(problem_.batches * problem_.rows, problem_.rows, block_rows_);
    const Strips across(problem_.columns, problem_.columns, block_columns_);
    const int threads = usable_threads(threads_);
    with_scratch<kCacheLine>(call.workspace, threads_ * worker_bytes_, "", [&](std::byte* scratch) {
      parallel_for(call.executor, threads, down.count * across.count, [&](int worker, int64 task) {
        const DefaultFloatEnvironment environment;
        std::byte* const own = scratch + worker * worker_bytes_;
        const Strip some_rows = down[task / across.count];
        const Strip some_columns = across[task % across.count];
        fold_block(call, out, own, some_rows, some_columns);
        store_block(call.outputs[0], out, own, some_rows, some_columns);
      });
    });
  }

  [[nodiscard]] std::size_t workspace_bytes() const override {
    return workspace_for(threads_ * worker_bytes_, kCacheLine);
  }

  [[nodiscard]] std::string describe() const override {
    return text("kernel: matmul, ", spec_.target.name, ", ", problem_.batches, " of ",
                problem_.rows, " x ", problem_.columns, " in blocks of ", block_rows_, " x ",
                block_columns_, ", ", threads_, threads_ == 1 ? " thread" : " threads",
                "\nmemory: ", workspace_bytes(), " bytes of workspace\n");
  }

  // That reads each factor again for each row, but shares out long sums among threads.
  [[nodiscard]] bool beats_the_general_path() const {
    return threads_ * std::min(problem_.rows, kMaxGainOfRows) >= wanted_threads_;
  }

 private:
  [[nodiscard]] const Operand& input(std::size_t number) const {
    return problem_.factors.inputs[number];
  }

  [[nodiscard]] bool columns_are_nearer() const {
    return pattern_of(input(problem_.right)) == Pattern::columns;
  }

  [[nodiscard]] bool reads_long_runs() const {
    return problem_.rows <= kFewRows && columns_are_nearer();
  }

  void choose_blocks() {
    const Problem& factors = problem_.factors;
    // Each element of the right factor is read, and then multiplied by every row, of which two
    // take as long as reading a byte.
    const int64 work = std::min(4 + problem_.rows / 2, kMaxWorkPerElement);
    wanted_threads_ =
        choose_threads(factors.outputs / problem_.rows * factors.length, factors.max_threads, work);
    int64 down = ceil_div(problem_.rows, kBlockRows);
    int64 across = ceil_div(problem_.columns * right_.lane_bytes,
                            reads_long_runs() ? kStreamedRunBytes : kBlockColumnBytes);
    const auto blocks = [&] { return problem_.batches * down * across; };
    while (true) {
      block_rows_ = ceil_div(problem_.rows, down);
      block_columns_ = round_up(ceil_div(problem_.columns, across), strip_);
      // Blocks shrink until no thread would wait long for the last.
      const bool is_even = 8 * (round_up<int64>(blocks(), wanted_threads_) - blocks()) <= blocks();
      if (is_even || std::max(block_rows_, block_columns_) <= strip_) break;
      ++(block_rows_ > block_columns_ ? down : across);
    }
    threads_ = static_cast<int>(std::min<int64>(wanted_threads_, blocks()));
    tile_columns_ = reads_long_runs() ? block_columns_ : strip_;
    const int64 positions = problem_.rows <= kFewRows ? kFewRowsTilePositions : kTilePositions;
    // Short runs would not repay the setting up of a tile.
    const int64 runs = std::max(kStreamedRuns, bit_floor(positions * strip_ / tile_columns_));
    spec_.positions = std::min(runs, bit_ceil(factors.length));
  }

  // The memory of a patch of the right factor, if it is in runs that are worth prefetching.
  [[nodiscard]] Rectangle memory_of(const Call& call, const Patch& patch) const {
    const Operand& right = input(problem_.right);
    Walk::Axis inner{patch.positions, right.reduced.inner().stride};
    Walk::Axis outer{patch.lanes, right.kept.inner().stride};
    if (columns_are_nearer()) std::swap(inner, outer);
    if (inner.stride != right_.element_bytes || inner.size <= 0 || outer.size <= 0) return {};
    if (reads_long_runs() && right_.stored_as_lanes) return {};  // the hardware does better
    const std::byte* const first = call.inputs[problem_.right] + right.kept.offset(patch.output) +
                                   right.reduced.offset(patch.position);
    const int64 skew = bit_cast<int64>(first) % kCacheLine;
    return {displaced(first, -skew), outer.size, outer.stride, skew + inner.size * inner.stride};
  }

  // Likewise. Storing them would otherwise wait for memory, with nothing to compute meanwhile.
  [[nodiscard]] static Rectangle results_of(const Call& call, const Operand& out, Strip rows,
                                            Strip columns) {
    const int64 stride = out.reduced.inner().stride;
    if (stride != static_cast<int64>(size_of(out.dtype))) return {};
    return {call.outputs[0].data + out.kept.offset(rows.first) + out.reduced.offset(columns.first),
            rows.count, out.kept.inner().stride, columns.count * stride};
  }

  // In place, if whole strips are there.
  [[nodiscard]] Plane read_strips(const InputReader& reader, const Patch& patch,
                                  std::byte* scratch) const {
    if (patch.lanes % strip_ != 0 || right_.vector_lanes == 1)
      return reader.copied(patch, scratch + right_tile_, scratch + buffer_)[0];
    Lookahead unused{};
    return reader.tile(patch, scratch + right_tile_, scratch + buffer_, unused)[0];
  }

  // Leaves the block's sums on a stack whose levels hold one strip after another.
  void fold_block(const Call& call, const Operand& out, std::byte* scratch, Strip rows,
                  Strip columns) const {
    const int64 length = problem_.factors.length;
    const int64 first_column = rows.first / problem_.rows * problem_.columns + columns.first;
    const auto right_patch = [&](int64 position, int64 column) {
      // A last part of a strip goes by itself, since it must be copied.
      const int64 rest = columns.count - column;
      const int64 lanes = rest < strip_ ? rest : std::min(tile_columns_, rest - rest % strip_);
      return Patch{first_column + column, position, lanes,
                   std::min(spec_.positions, length - position), 0};
    };
    const InputReader left_reader(spec_, call, problem_.left, left_);
    const InputReader right_reader(spec_, call, problem_.right, right_);
    for (int64 position = 0; position < length; position += spec_.positions) {
      const int64 positions = std::min(spec_.positions, length - position);
      const Plane left = left_reader.copied({rows.first, position, rows.count, positions, 0},
                                            scratch + left_tile_, scratch + buffer_)[0];
      for (int64 column = 0, end = 0; column < columns.count; column = end) {
        const Patch patch = right_patch(position, column);
        const Plane right = read_strips(right_reader, patch, scratch);
        end = column + patch.lanes;
        const Patch next =
            end < columns.count ? right_patch(position, end) : right_patch(position + positions, 0);
        multiply_({left.data, left.position_stride, right.data, right.position_stride, rows.count,
                   ceil_div(patch.lanes, strip_), positions, position,
                   Stack{scratch + column * rows.count * right_.lane_bytes, level_bytes_},
                   scratch + low_levels_, memory_of(call, next),
                   position + positions < length
                       ? Rectangle{}
                       : results_of(call, out, rows, {columns.first + column, patch.lanes})});
      }
    }
  }

  void store_block(const Destination& destination, const Operand& out, std::byte* scratch,
                   Strip rows, Strip columns) const {
    const int64 length = problem_.factors.length;
    const int64 lanes = rows.count * round_up(columns.count, strip_);
    std::byte* sums = sum_.close(destination.parameters, {scratch, level_bytes_}, lanes, length);
    if (destination.parameters.has_initial) {
      std::byte* const finished = scratch + levels_for(length) * level_bytes_;
      sum_.vector.finish(destination.parameters, std::exchange(sums, finished), lanes, length,
                         finished);
    }
    const int64 bytes = right_.lane_bytes;
    for (int64 row = 0; row < rows.count; row += kRowsStoredTogether) {
      for (int64 column = 0; column < columns.count; column += strip_) {
        store_tile(storer_, destination.data, out,
                   {rows.first + row, columns.first + column,
                    std::min(kRowsStoredTogether, rows.count - row),
                    std::min(strip_, columns.count - column), 0},
                   {sums + (column * rows.count + row * strip_) * bytes, strip_ * bytes,
                    kStepElements * bytes, 0});
      }
    }
  }

  MatmulProblem problem_;
  Fold fold_;
  FoldKernels sum_;
  LaneConversion left_;
  LaneConversion right_;
  MatmulKernel multiply_;
  Storer storer_;
  TileSpec spec_;
  int64 strip_;  // in columns
  int wanted_threads_ = 1;
  int threads_ = 1;
  int64 block_rows_ = 0;
  int64 block_columns_ = 0;
  int64 tile_columns_ = 0;

  // Sizes and offsets in a worker's scratch, which starts with the stack.
  int64 worker_bytes_ = 0;
  int64 level_bytes_ = 0;
  int64 low_levels_ = 0;
  int64 left_tile_ = 0;
  int64 right_tile_ = 0;
  int64 buffer_ = 0;
};

}  // namespace

std::unique_ptr<Backend> make_backend(const MatmulProblem& problem) {
  constexpr int64 kLeastOutputs = 32;
  const Fold& fold = problem.factors.folds[0];
  if (problem.rows * problem.columns < kLeastOutputs || held_as(fold.result) != fold.accumulator)
    return nullptr;
  if (problem.rows == 1) return make_matvec_backend(problem);
  auto backend = std::make_unique<MatmulBackend>(problem, chosen_target());
  return backend->beats_the_general_path() ? std::move(backend) : nullptr;
}

}  // namespace axfold::detail::cpu
