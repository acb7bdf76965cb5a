// Products with one row. A task takes a strip of columns, and perhaps only a split of their length.
#include <algorithm>

#include "base/float_environment.hpp"
#include "cpu/kernels/subtree_stack.hpp"
#include "cpu/kernels/target.hpp"
#include "cpu/matmul/backend.hpp"
#include "cpu/tasks/aligned_scratch.hpp"
#include "cpu/tasks/executor.hpp"
#include "cpu/tasks/strips.hpp"
#include "cpu/tasks/threads.hpp"
#include "cpu/tiles/store.hpp"

namespace axfold::detail::cpu {
namespace {

// Of a strip's sums, whose lowest levels stay in the L1 cache.
constexpr int64 kStripSumBytes = 16 << 10;
constexpr int64 kWorkPerProduct = 6;
// Each split leaves sums to merge.
constexpr int64 kSplitsPerThread = 4;
constexpr int64 kFewestSplitPositions = 32;
// The next batch or group of runs is prefetched, unless the runs are long.
constexpr int64 kAheadInARun = 512;
// Longer sums are left to the general path, which can be interrupted within one.
constexpr int64 kLongestMatvec = 1 << 17;

class MatvecBackend final : public Backend {
 public:
  MatvecBackend(MatmulProblem problem, const Target& target, bool is_across)
      : problem_(std::move(problem)),
        fold_(problem_.factors.folds[0]),
        vector_(problem_.factors.inputs[problem_.left]),
        matrix_(problem_.factors.inputs[problem_.right]),
        target_(target),
        sum_(problem_.factors, fold_, target, fold_.accumulator),
        multiply_(primitives_of(target).matvec_kernel(matrix_.dtype, is_across)),
        merge_(primitives_of(target).matvec_kernel(fold_.accumulator, true)),
        storer_(primitives_of(target).storer(fold_.result)),
        sum_bytes_(static_cast<int64>(size_of(fold_.accumulator))),
        pitch_((is_across ? matrix_.reduced : matrix_.kept).inner().stride),
        threads_(choose_thread_counts(problem_.factors.outputs * length(),
                                      problem_.factors.max_threads, kWorkPerProduct)),
        split_(bit_ceil(length())) {
    const int64 columns = problem_.columns;
    const int64 tasks = std::max<int64>(
        threads_.of_executor, threads_.of_pool == 1 ? 1 : threads_.of_pool * kSplitsPerThread);
    int64 strips = ceil_div(columns * sum_bytes_, kStripSumBytes);
    if (is_across) {
      // Splitting the length keeps the runs long.
      while (problem_.batches * strips * splits() < tasks && split_ > kFewestSplitPositions)
        split_ /= 2;
    } else {
      strips =
          std::max(strips, std::min(ceil_div(tasks, problem_.batches), columns / kStepElements));
    }
    width_ = round_up(ceil_div(columns, strips), kStepElements);
    ahead_ = is_across ? kMatvecBatch * pitch_ : kTransposedBytes / sum_bytes_ * pitch_;
    if (is_across ? width_ * sum_bytes_ > 2 * kAheadInARun : length() * sum_bytes_ > kStripSumBytes)
      ahead_ = kAheadInARun;
    level_bytes_ = (width_ + 2 * kStepElements) * sum_bytes_;
    worker_bytes_ = (levels_for(length()) + 2) * level_bytes_;
  }

  void run(const Call& call) const override {
    const auto [rows, columns] = problem_.rows_and_columns(call.outputs[0].walk);
    const Operand out{fold_.result, rows, columns, {}};
    const Strips strips(problem_.factors.outputs, problem_.columns, width_);
    const int threads = threads_.usable_on(call.executor);
    with_scratch<kCacheLine>(call.workspace, scratch_bytes(), "", [&](std::byte* scratch) {
      std::byte* const of_splits = scratch + threads_.of_executor * worker_bytes_;
      parallel_for(call.executor, threads, strips.count * splits(), [&](int worker, int64 task) {
        const DefaultFloatEnvironment environment;
        const Strip strip = widened(strips[task / splits()]);
        std::byte* const sums = scratch + worker * worker_bytes_;
        multiply(call, strip, task % splits() * split_, sums);
        if (splits() == 1) return store(call, out, strips[task], sums);
        std::copy_n(sums, strip.count * sum_bytes_, of_splits + task * level_bytes_);
      });
      for (int64 i = 0; splits() > 1 && i < strips.count; ++i) {
        const DefaultFloatEnvironment environment;
        merge(of_splits + i * splits() * level_bytes_, widened(strips[i]).count, scratch);
        store(call, out, strips[i], scratch);
      }
    });
  }

  [[nodiscard]] std::size_t workspace_bytes() const override {
    return workspace_for(scratch_bytes(), kCacheLine);
  }

  [[nodiscard]] std::string describe() const override {
    return text("kernel: matvec, ", target_.name, ", ", problem_.batches, " of ", problem_.columns,
                " columns in strips of ", width_, " by ", splits(), " splits, ", threads_.of_pool,
                threads_.of_pool == 1 ? " thread" : " threads", "\nmemory: ", workspace_bytes(),
                " bytes of workspace\n");
  }

  [[nodiscard]] bool has_work_for_all() const {
    return strip_count() * splits() >= threads_.of_pool;
  }

 private:
  [[nodiscard]] int64 length() const { return problem_.factors.length; }
  [[nodiscard]] int64 splits() const { return ceil_div(length(), split_); }
  [[nodiscard]] int64 strip_count() const {
    return problem_.batches * ceil_div(problem_.columns, width_);
  }
  [[nodiscard]] int64 scratch_bytes() const {
    return threads_.of_executor * worker_bytes_ +
           (splits() == 1 ? 0 : strip_count() * splits() * level_bytes_);
  }

  // A batch's last strip may overlap the one before.
  static Strip widened(Strip strip) {
    const int64 count = std::max(strip.count, kStepElements);
    return {strip.first + strip.count - count, count};
  }

  void multiply(const Call& call, Strip strip, int64 first, std::byte* sums) const {
    const int64 positions = std::min(split_, length() - first);
    checkpoint(positions * strip.count);
    multiply_({call.inputs[problem_.left] + vector_.kept.offset(strip.first / problem_.columns) +
                   vector_.reduced.offset(first),
               vector_.reduced.inner().stride,
               call.inputs[problem_.right] + matrix_.kept.offset(strip.first) +
                   matrix_.reduced.offset(first),
               pitch_, strip.count, positions, ahead_, sums, level_bytes_});
  }

  // The splits' sums are a matrix too, by a vector of ones.
  void merge(const std::byte* of_splits, int64 columns, std::byte* sums) const {
    std::byte one[sizeof(double)];
    sum_bytes_ == 4 ? write(one, 1.0F) : write(one, 1.0);
    merge_({one, 0, of_splits, level_bytes_, columns, splits(), 0, sums, level_bytes_});
  }

  void store(const Call& call, const Operand& out, Strip strip, std::byte* sums) const {
    const Destination& destination = call.outputs[0];
    const int64 count = widened(strip).count;
    if (destination.parameters.has_initial) {
      sum_.vector.finish(destination.parameters, sums, count, length(), sums + level_bytes_);
      sums += level_bytes_;
    }
    store_tile(storer_, destination.data, out,
               {strip.first / problem_.columns, strip.first % problem_.columns, 1, strip.count, 0},
               {sums + (count - strip.count) * sum_bytes_, 0, kStepElements * sum_bytes_, 0});
  }

  MatmulProblem problem_;
  Fold fold_;
  const Operand& vector_;
  const Operand& matrix_;
  const Target& target_;
  FoldKernels sum_;
  MatvecKernel multiply_;
  MatvecKernel merge_;
  Storer storer_;
  int64 sum_bytes_;
  int64 pitch_;
  ThreadCounts threads_;
  int64 split_;
  int64 width_ = 0;
  int64 ahead_ = 0;
  int64 level_bytes_ = 0;
  int64 worker_bytes_ = 0;
};

}  // namespace

std::unique_ptr<Backend> make_matvec_backend(const MatmulProblem& problem) {
  const Operand& vector = problem.factors.inputs[problem.left];
  const Operand& matrix = problem.factors.inputs[problem.right];
  const auto is_adjacent = [&](const Walk& walk) {
    return walk.inner().stride == static_cast<int64>(size_of(matrix.dtype));
  };
  const Target& target = chosen_target();
  const int64 length = problem.factors.length;
  const bool is_across = is_adjacent(matrix.kept);
  const bool is_along =
      is_adjacent(matrix.reduced) && is_adjacent(vector.reduced) && length >= 2 * kStepElements;
  const bool has_kernel = vector.dtype == matrix.dtype &&
                          held_as(matrix.dtype) == problem.factors.folds[0].accumulator &&
                          primitives_of(target).matvec_kernel(matrix.dtype, is_across) != nullptr;
  const bool is_evenly_spaced = vector.reduced.rank() == 1 && matrix.reduced.rank() == 1 &&
                                matrix.kept.inner().size % problem.columns == 0;
  if (!has_kernel || !is_evenly_spaced || !(is_across || is_along) ||
      problem.columns < kStepElements || length > kLongestMatvec) {
    return nullptr;
  }
  auto backend = std::make_unique<MatvecBackend>(problem, target, is_across);
  return backend->has_work_for_all() ? std::move(backend) : nullptr;
}

}  // namespace axfold::detail::cpu
