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
// An executor's threads have usually just worked, and so repay a smaller share than the pool's.
inline constexpr int64 kAwakeAdvantage = 4;

// Deals out `units` of work in order. Each task calls work(call, scratch, first, end).
class TiledBackend : public Backend {
 public:
  void run(const Call& call) const final {
    const int worthwhile = call.executor != nullptr ? threads_if_awake_ : threads_if_asleep_;
    const int threads = worthwhile == 1 ? 1 : std::min(worthwhile, allowed_threads());
    const int64 tasks = threads == 1 ? 1 : std::min(units_, threads * kTasksPerThread);
    const auto first_unit = [&](int64 task) {
      return units_ / tasks * task + std::min(task, units_ % tasks);
    };
    with_scratch<kCacheLine>(call.workspace, scratch_bytes(), "", [&](std::byte* scratch) {
      const auto task_of = [&](int worker, int64 task) {
        const DefaultFloatEnvironment environment;
        work(call, scratch + worker * tiling_.worker_bytes, first_unit(task), first_unit(task + 1));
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
                tiling_.spec.positions, ", ", threads_if_asleep_,
                threads_if_asleep_ == 1 ? " thread" : " threads", "\nmemory: ", workspace_bytes(),
                " bytes of workspace\n");
  }

 protected:
  TiledBackend(const MapProblem& problem, int64 rows, int64 positions)
      : problem_(problem), tiling_(problem, rows, positions) {}

  void share_out(int64 units, int64 additions_per_element) {
    const int64 work_per_element =
        static_cast<int64>(size_of(problem_.out.dtype)) + 2 * additions_per_element;
    units_ = units;
    const auto threads_for = [&](int64 work) {
      return static_cast<int>(std::min<int64>(
          choose_threads(problem_.rows * problem_.length, problem_.max_threads, work), units));
    };
    threads_if_asleep_ = threads_for(work_per_element);
    threads_if_awake_ = threads_for(kAwakeAdvantage * work_per_element);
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

  [[nodiscard]] int64 scratch_bytes() const { return threads_if_awake_ * tiling_.worker_bytes; }

  int64 units_ = 0;
  int threads_if_awake_ = 1;
  int threads_if_asleep_ = 1;
};

}  // namespace axfold::detail::cpu
