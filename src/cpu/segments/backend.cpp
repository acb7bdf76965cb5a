#include "cpu/segments/backend.hpp"

#include "base/fail.hpp"
#include "cpu/kernels/target.hpp"
#include "cpu/segments/join.hpp"
#include "cpu/segments/statistics.hpp"
#include "cpu/segments/worker.hpp"
#include "cpu/tasks/aligned_scratch.hpp"
#include "cpu/tasks/executor.hpp"
#include "cpu/tasks/threads.hpp"

namespace axfold::detail::cpu {
namespace {

// Long enough runs for the hardware to prefetch, with a stack's low levels still in the L1 cache.
constexpr int64 kWidestStrip = 512;

Division divide(const Problem& problem, const Segments& segments) {
  int64 band = problem.pattern == Pattern::columns ? problem.outputs : 1;
  for (const Operand& input : problem.inputs) band = std::min(band, input.kept.inner().size);
  Problem as_costly = problem;
  as_costly.length += Division::kSegmentCost * segments.count;
  as_costly.pattern = Pattern::rows;
  return {segments,     problem.outputs,           problem.length,       band,
          kWidestStrip, choose_threads(as_costly), longest_lane(problem)};
}

template <class Folder>
class SegmentedBackend final : public Backend {
 public:
  SegmentedBackend(const Problem& problem, const Division& division)
      : target_(chosen_target()), schedule_(problem, target_, division) {}

  void run(const Call& call) const override {
    const AlignedScratch memory(call.workspace, workspace_bytes(), kCacheLine);
    const Division& division = schedule_.division;
    const Portions portions(division, call.offsets, memory.data());
    std::byte* const scratch = memory.data() + Portions::scratch_bytes(division);

    const int threads = usable_threads(division.threads);
    parallel_for(call.executor, threads, division.tasks, [&](int number, int64 task) {
      SegmentWorker<Folder>(schedule_, call, portions, scratch, number).fold_task(task);
    });
    if (division.slots() > 0)
      SegmentWorker<Folder>(schedule_, call, portions, scratch, 0).finish_cut_segments();
  }

  [[nodiscard]] std::size_t workspace_bytes() const override {
    return static_cast<std::size_t>(Portions::scratch_bytes(schedule_.division) +
                                    schedule_.scratch_bytes() + kCacheLine);
  }

  [[nodiscard]] std::string describe() const override {
    const Division& division = schedule_.division;
    return text("path: segments ", schedule_.wide ? "one by one" : "in batches", ", ",
                division.threads, division.threads == 1 ? " thread" : " threads",
                "\ntarget: ", target_.name, "\nwork: ", division.strips.count, " strips of ",
                division.strips.width, ", in ", division.tasks, " tasks; no task has more than ",
                division.span, " positions of a segment at once\n");
  }

 private:
  const Target& target_;
  SegmentSchedule<Folder> schedule_;
};

}  // namespace

std::unique_ptr<Backend> make_segmented_backend(const Problem& problem) {
  const Division division = divide(problem, problem.segments.value());
  if (problem.join) return std::make_unique<SegmentedBackend<JoinFolder>>(problem, division);
  return std::make_unique<SegmentedBackend<StatisticsFolder>>(problem, division);
}

}  // namespace axfold::detail::cpu
