#include "cpu/axes/backend.hpp"

#include <algorithm>
#include <chrono>
#include <span>

#include "cpu/axes/join_worker.hpp"
#include "cpu/axes/tiny.hpp"
#include "cpu/axes/transposed_results.hpp"
#include "cpu/axes/worker.hpp"
#include "cpu/kernels/target.hpp"
#include "cpu/tasks/aligned_scratch.hpp"
#include "cpu/tasks/executor.hpp"
#include "cpu/tasks/threads.hpp"

namespace axfold::detail::cpu {
namespace {

// A search that ends this early would not outweigh waking a thread.
constexpr std::chrono::microseconds kSearchAlone{40};
// Each channel ends in scalar folds, which a leaf for columns is spared.
constexpr int64 kShortestChannelBesideALeaf = 16384;

const Target& target_for(const Problem& problem) {
  const Target& chosen = chosen_target();
  if (problem.pattern != Pattern::columns || problem.join) return chosen;
  const Operand& leader = problem.inputs[problem.leader];
  const Target& narrow = target_for_columns(
      leader.kept.inner().size, static_cast<int64>(size_of(problem.folds[0].accumulator)));
  if (&narrow == &chosen) return chosen;
  if (has_channels(problem) &&
      chosen.leaves(problem.folds[0], problem.wrapping, leader.dtype).merges_rows)
    return chosen;
  // These are copied together in any case, and then bound by their arithmetic.
  if (size_of(leader.dtype) <= 2 && leader.kept.inner().size <= 4) return chosen;
  // Crossing lines fill the widest vectors, however few the columns are.
  return leader.reduced.rank() > 1 && Schedule(problem, chosen, 1).crossing ? chosen : narrow;
}

// So few columns leave lanes idle, unless a leaf merges their rows. Taken apart, they make lines.
std::optional<Problem> as_rows(const Problem& problem) {
  if (problem.pattern != Pattern::columns || !has_channels(problem)) return std::nullopt;
  const Schedule columns(problem, target_for(problem), 1);
  if (!columns.kernels.takes_lines) return std::nullopt;
  const bool fills_lanes = columns.kernels.folds[0].vector.merges_rows ||
                           2 * columns.leader.kept.inner().size > columns.vector_lanes;
  const bool gathers_well = columns.leader.kept.inner().size * columns.element_bytes > 2 &&
                            problem.length < kShortestChannelBesideALeaf;
  const bool is_served = columns.reading == Reading::fused ? fills_lanes || gathers_well
                                                           : columns.reading == Reading::condensed;
  if (is_served) return std::nullopt;
  Problem rows = problem;
  rows.pattern = Pattern::rows;
  return rows;
}

// Worker is that class, or JoinWorker.
template <class Worker>
class AxesBackend final : public Backend {
 public:
  AxesBackend(const Problem& problem, int threads)
      : rows_(as_rows(problem)),
        schedule_(rows_ ? *rows_ : problem, target_for(rows_ ? *rows_ : problem), threads) {}

  void run(const Call& call) const override {
    with_scratch<kCacheLine>(call.workspace, schedule_.scratch.bytes, "",
                             [&](std::byte* scratch) { run_with(call, scratch); });
  }

  [[nodiscard]] std::size_t workspace_bytes() const override {
    return workspace_for(schedule_.scratch.bytes, kCacheLine);
  }

  [[nodiscard]] std::string describe() const override { return schedule_.describe(); }

 private:
  [[nodiscard]] int threads_for(int64 tasks) const {
    return tasks <= 1 ? 1 : usable_threads(schedule_.threads);
  }

  // Lanes past a tile's last are folded too, and junk there could raise the flags that ask for a
  // second fold. That is worth preventing where the job dwarfs its tiles.
  void clear_tiles(std::byte* scratch) const {
    const int64 bytes = schedule_.kernels.folds[0].stack;  // all that comes before it
    if (schedule_.problem.outputs * schedule_.problem.length < 32 * bytes * schedule_.threads)
      return;
    for (int number = 0; number < schedule_.threads; ++number) {
      std::fill_n(scratch + number * schedule_.scratch.worker_bytes, bytes, std::byte{0});
    }
  }

  void run_with(const Call& call, std::byte* scratch) const {
    if (call.range_report != nullptr && schedule_.problem.length > 0) clear_tiles(scratch);
    if (const std::optional<Crossing>& crossing = schedule_.crossing) {
      parallel_for(
          call.executor, threads_for(crossing->tasks), crossing->tasks,
          [&](int number, int64 task) { write_nodes(schedule_, call, scratch, number, task); });
    }
    if (schedule_.problem.length == 0) {
      Worker(schedule_, call, scratch, 0).finish_empty();
    } else if (schedule_.strips.count == 1 && schedule_.splits == 1) {
      Worker(schedule_, call, scratch, 0).fold_unit(0, 0);
    } else {
      fold_units(call, scratch);
      if (schedule_.splits > 1) merge_splits(call, scratch);
    }
  }

  void fold_units(const Call& call, std::byte* scratch) const {
    const int64 splits = schedule_.splits;
    std::span<int64> witnesses;
    if (schedule_.kernels.stops_early && splits > 1) {
      witnesses = {reinterpret_cast<int64*>(scratch + schedule_.scratch.witnesses),
                   static_cast<std::size_t>(schedule_.strips.count)};
      std::ranges::fill(witnesses, kNoWitness);
    }
    const Walk& results = call.outputs[0].walk;
    const bool is_strided =
        results.inner().stride != static_cast<int64>(size_of(schedule_.problem.folds[0].result));
    const StripOrder order = is_strided ? StripOrder(schedule_, results) : StripOrder();
    const int64 units = schedule_.strips.count * splits;
    const auto fold_task = [&](int number, int64 task) {
      const int64 begin = start_of_part(task, schedule_.tasks, units);
      const int64 end = start_of_part(task + 1, schedule_.tasks, units);
      if (is_strided && schedule_.sheets_together != 0)
        return fold_and_transpose(call, scratch, number, order, begin, end);
      Worker worker(schedule_, call, scratch, number);  // NOLINT(misc-const-correctness)
      for (int64 unit = begin; unit < end; ++unit)
        worker.fold_unit(order[unit / splits], unit % splits);
    };
    int64 done = 0;
    if (schedule_.kernels.stops_early && schedule_.threads > 1) {
      using Clock = std::chrono::steady_clock;
      const auto deadline = Clock::now() + kSearchAlone;
      while (done < schedule_.tasks && Clock::now() < deadline) {
        fold_task(0, done++);
        if (splits > 1 && std::ranges::count(witnesses, kNoWitness) == 0) return;
      }
    }
    const int64 rest = schedule_.tasks - done;
    // An early witness spares the tasks after it.
    parallel_for(
        call.executor, threads_for(rest), rest,
        [&](int number, int64 task) { fold_task(number, done + task); },
        witnesses.empty() ? TaskOrder::any : TaskOrder::ascending);
  }

  void fold_and_transpose(const Call& call, std::byte* scratch, int number, const StripOrder& order,
                          int64 index, int64 end) const {
    TransposedResults results(schedule_, call, scratch + number * schedule_.scratch.worker_bytes);
    Worker worker(schedule_, results.call(), scratch, number);  // NOLINT(misc-const-correctness)
    while (index < end) {
      const int64 next = std::min(index + order.sharing(index), end);
      results.expect(schedule_.strips[order[index]], schedule_.strips[order[next - 1]]);
      for (; index < next; ++index) worker.fold_unit(order[index], 0);
      results.store();
    }
  }

  void merge_splits(const Call& call, std::byte* scratch) const {
    const int64 outputs = schedule_.problem.outputs;
    // Every state is a whole number of 32-bit words, but those of a join need not be.
    const int64 share = outputs_per_merge(schedule_.splits, schedule_.kernels.join ? 1 : 4);
    const int64 tasks = ceil_div(outputs, share);
    parallel_for(call.executor, threads_for(tasks), tasks, [&](int number, int64 task) {
      const int64 first = task * share;
      Worker(schedule_, call, scratch, number)
          .merge_splits({first, std::min(share, outputs - first)});
    });
  }

  std::optional<Problem> rows_;
  Schedule schedule_;
};

}  // namespace

std::unique_ptr<Backend> make_axes_backend(const Problem& problem) {
  const int threads = choose_threads(problem);
  if (problem.join) return std::make_unique<AxesBackend<JoinWorker>>(problem, threads);
  if (auto tiny = make_tiny_backend(problem)) return tiny;
  return std::make_unique<AxesBackend<Worker>>(problem, threads);
}

}  // namespace axfold::detail::cpu
