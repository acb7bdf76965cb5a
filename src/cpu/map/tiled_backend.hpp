// What maps and row operations share: threads, and each one's scratch memory.
#pragma once

#include "base/float_environment.hpp"
#include "cpu/kernels/target.hpp"
#include "cpu/map/tiling.hpp"
#include "cpu/tasks/aligned_scratch.hpp"
#include "cpu/tasks/executor.hpp"
#include "cpu/tasks/strips.hpp"
#include "cpu/tasks/threads.hpp"

namespace axfold::detail::cpu {

// Several tiles of this size stay in the L1 cache.
inline constexpr int64 kMapTileElements = 2048;

// Deals out `units` of work as tasks. Each task calls work(call, scratch, first, end).
class TiledBackend : public Backend {
 public:
  void run(const Call& call) const final {
    const int threads = threads_.usable_on(call.executor);
    const int64 tasks = threads == 1 ? 1 : std::min(units_, threads * kTasksPerThread);
    with_scratch<kCacheLine>(call.workspace, scratch_bytes(), "", [&](std::byte* scratch) {
      const auto task_of = [&](int worker, int64 task) {
        const DefaultFloatEnvironment environment;
        work(call, scratch + worker * tiling_.worker_bytes, start_of_part(task, tasks, units_),
             start_of_part(task + 1, tasks, units_));
        if (tiling_.bypasses_caches) primitives_of(tiling_.spec.target).fence();
      };
      tasks == 1 ? task_of(0, 0) : parallel_for(call.executor, threads, tasks, task_of);
    });
  }

  [[nodiscard]] std::size_t workspace_bytes() const final {
    return workspace_for(scratch_bytes(), kCacheLine);
  }

  [[nodiscard]] std::string describe() const override {
    return text("kernel: ", tiling_.spec.target.name, ", tiles of ", tiling_.spec.lanes, " x ",
                tiling_.spec.positions, ", ", threads_.of_pool,
                threads_.of_pool == 1 ? " thread" : " threads", "\nmemory: ", workspace_bytes(),
                " bytes of workspace\n");
  }

 protected:
  TiledBackend(const MapProblem& problem, int64 rows, int64 positions)
      : problem_(problem), tiling_(problem, rows, positions) {}

  void share_out(int64 units, int64 additions_per_element) {
    const int64 work_per_element =
        static_cast<int64>(size_of(problem_.out.dtype)) + 2 * additions_per_element;
    units_ = units;
    threads_ = choose_thread_counts(problem_.rows * problem_.length, problem_.max_threads,
                                    work_per_element, units);
  }

  // The tile from there on.
  [[nodiscard]] Patch patch_at(int64 row, int64 position) const {
    return {row, position, std::min(tiling_.spec.lanes, problem_.rows - row),
            std::min(tiling_.spec.positions, problem_.length - position), 0};
  }

  const MapProblem& problem_;
  MapTiling tiling_;

 private:
  virtual void work(const Call& call, std::byte* scratch, int64 first, int64 end) const = 0;

  [[nodiscard]] int64 scratch_bytes() const { return threads_.of_executor * tiling_.worker_bytes; }

  int64 units_ = 0;
  ThreadCounts threads_;
};

}  // namespace axfold::detail::cpu
