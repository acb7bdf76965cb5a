// What the kernels of scans and of windows share on the host.
#pragma once

#include <algorithm>

#include "axfold/detail/gpu/scan/jobs.hpp"
#include "base/fail.hpp"
#include "gpu/backend.hpp"
#include "gpu/kernel_variants.hpp"
#include "gpu/problem_traits.hpp"

namespace axfold::detail::gpu {

static_assert(SliceOutputs::kMaxCount == kMaxFolds);

struct SliceTraits {
  // Memory gives whole sectors, so columns are read at least this many bytes side by side.
  static constexpr int kColumnBytes = 32;

  SliceTraits(const Problem& problem, bool is_range_safe)
      : of_fold(traits_of(problem)),
        state_bytes(4 * state_words(std::max(of_fold.state_bytes,
                                             is_range_safe ? of_fold.safe_state_bytes : 0))),
        columns(problem.pattern == Pattern::columns
                    ? power_of_two_ceil(problem.inputs[problem.leader].kept.inner().size)
                    : 1),
        cost(problem.values ? ceil_div<int64>(cost_of(*problem.values), 32) : 1) {}

  // How many of them a thread should have at once. Each is a copy of the expression's code.
  [[nodiscard]] int states_in(int bytes) const {
    return fit(bytes / std::max(state_bytes, of_fold.element_bytes) / cost, 1, 32);
  }

  [[nodiscard]] int least_columns() const {
    return fit(columns, 1, std::max(kColumnBytes / of_fold.input_bytes, 1));
  }

  [[nodiscard]] Interleaving interleaving() const {
    return columns > 1 ? Interleaving::columns : Interleaving::rows;
  }

  ProblemTraits of_fold;
  int state_bytes;
  int64 columns;  // side by side in memory, rounded up; 1 for rows
  int64 cost;
};

template <class Job>
struct SliceLaunch {
  Launch launch{};
  Job job{};
  std::string own_shape = {};
};

template <class Job>
class SliceKernel {
 public:
  SliceKernel(const Problem& problem, const SliceLaunch<Job>& chosen, const KernelBody& body,
              const Call& likely)
      : job_(chosen.job), kernels_(plan_for(problem, chosen), body, likely) {}

  [[nodiscard]] const Job& job() const { return job_; }

  // So that a call fails before it launches anything.
  [[nodiscard]] const Kernel& for_call(const Call& call) const { return kernels_.for_call(call); }

  void start(const Kernel& kernel, Job job, const Call& call) const {
    const KernelPlan& plan = kernels_.plan();
    for (std::size_t i = 0; i < call.outputs.size(); ++i)
      job.outputs.of(i, call.outputs.size()).stride = call.outputs[i].slice_stride;
    Arguments arguments(plan, call, {});
    arguments.append_job(job);
    launch(
        kernel,
        {static_cast<int>(plan.launch.blocks), plan.launch.threads, plan.launch.shared_bytes, true},
        arguments.bytes(), call.stream);
  }

  [[nodiscard]] std::string describe() const {
    const KernelPlan& plan = kernels_.plan();
    return text("kernel: ", kernels_.likely_label(), "\nlaunch: ", plan.launch.blocks, " blocks, ",
                plan.launch.shared_bytes, " bytes shared\nshape: ",
                plan.own_shape.empty() ? shape_source(plan.launch.shape) : plan.own_shape, '\n');
  }

 private:
  static KernelPlan plan_for(const Problem& problem, const SliceLaunch<Job>& chosen) {
    require_a_grid(problem.device, chosen.launch.blocks, problem.outputs, " sequences of ",
                   problem.length);
    KernelPlan plan = kernel_plan_of(problem, chosen.launch);
    plan.own_shape = chosen.own_shape;
    return plan;
  }

  Job job_;
  KernelVariants kernels_;
};

// Of a call whose scratch memory has so many bytes.
inline std::size_t workspace_for(int64 bytes) {
  return static_cast<std::size_t>(bytes == 0 ? 0 : CallScratch::kAlignment + bytes);
}

}  // namespace axfold::detail::gpu
