// What scans and windows share: threads, and a tile of states for each.
#pragma once

#include "cpu/kernels/target.hpp"
#include "cpu/scan/statistic_tile.hpp"
#include "cpu/scan/traced_tile.hpp"
#include "cpu/tasks/aligned_scratch.hpp"
#include "cpu/tasks/executor.hpp"
#include "cpu/tasks/threads.hpp"

namespace axfold::detail::cpu {

// A derived class lays out the tiling, and says how many units of work there are.
class StateTileBackend : public Backend {
 public:
  void run(const Call& call) const final {
    const int threads = usable_threads(threads_);
    // Units that share memory wait for earlier ones. So no task may hold any back, and none may
    // throw before it has had its turn.
    const int64 most = shared_bytes_ > 0 ? units_ : threads * kTasksPerThread;
    const int64 tasks = threads == 1 ? 1 : std::min(units_, most);
    with_scratch<kCacheLine>(call.workspace, scratch_bytes(), "", [&](std::byte* shared) {
      const auto own = [&](int worker) {
        return shared + shared_bytes_ + worker * tiling_.worker_bytes;
      };
      for (int worker = 0; worker < threads; ++worker) own(worker)[tiling_.is_cleared] = {};
      start(shared);
      const auto task_of = [&](int worker, int64 task) {
        const auto work_in = [&](StateTile&& tile) {
          const int64 end = start_of_part(task + 1, tasks, units_);
          for (int64 unit = start_of_part(task, tasks, units_); unit < end; ++unit)
            work(tile, call, shared, unit);
        };
        tiling_.join ? work_in(TracedTile(tiling_, call, own(worker)))
                     : work_in(StatisticTile(tiling_, call, own(worker)));
        if (tiling_.bypasses_caches) primitives_of(tiling_.spec.target).fence();
      };
      parallel_for(call.executor, threads, tasks, task_of,
                   shared_bytes_ > 0 ? TaskOrder::ascending : TaskOrder::any);
    });
  }

  [[nodiscard]] std::size_t workspace_bytes() const final {
    return workspace_for(scratch_bytes(), kCacheLine);
  }

  [[nodiscard]] std::string describe() const final {
    return text("kernel: ", tiling_.step == 1 ? "scalars" : tiling_.spec.target.name,
                tiling_.has_rows() ? ", rows" : ", columns", " in tiles of ", tiling_.spec.lanes,
                " x ", positions_, ", ", threads_, threads_ == 1 ? " thread" : " threads",
                shared_bytes_ > 0 ? " that take turns along each sequence" : "",
                "\nmemory: ", workspace_bytes(), " bytes of workspace\n");
  }

 protected:
  StateTileBackend(const Problem& problem, int64 longest, int64 results)
      : tiling_(problem, longest, results),
        threads_(choose_threads(problem.outputs * problem.length, problem.max_threads,
                                kWorkPerStateByte * tiling_.state_bytes)) {}

  void share_out(int64 units) {
    units_ = units;
    threads_ = static_cast<int>(std::min<int64>(threads_, units));
  }

  StateTiling tiling_;
  int threads_;
  int64 positions_ = 0;  // of a tile
  int64 shared_bytes_ = 0;

 private:
  static constexpr int64 kWorkPerStateByte = 4;

  virtual void start(std::byte* /*shared*/) const {}
  virtual void work(StateTile& tile, const Call& call, std::byte* shared, int64 unit) const = 0;

  [[nodiscard]] int64 scratch_bytes() const {
    return shared_bytes_ + threads_ * tiling_.worker_bytes;
  }

  int64 units_ = 0;
};

}  // namespace axfold::detail::cpu
