// Segments on a GPU.
#include <algorithm>
#include <array>
#include <limits>

#include "axfold/detail/gpu/segments/tiling.hpp"
#include "base/dtypes.hpp"
#include "base/fail.hpp"
#include "gpu/backend.hpp"
#include "gpu/kernel_variants.hpp"
#include "gpu/problem_traits.hpp"
#include "plan/reducer_table.hpp"

namespace axfold::detail::gpu {
namespace {

constexpr KernelBody kReduceSegments{.header = "axfold/detail/gpu/segments/kernel.hpp",
                                     .job = "SegmentsOfArray",
                                     .call =
                                         "reduce_segments<kShape, Index>(arguments.job.tiling, "
                                         "ClampedOffsets<Index>{arguments.job.offsets}, "
                                         "arguments.loader, reducer, arguments.storer)"};

KernelShape shape_for(const ProblemTraits& traits, int warp_size) {
  const int group =
      traits.prefers_columns ? fit(power_of_two_ceil(traits.outputs), 1, warp_size) : 1;
  const int vector =
      fit(kLoadBytes / std::max<int64>(traits.step_bytes, traits.element_bytes), 1, kLoadBytes);
  return segment_shape(warp_size, group, vector, traits.element_bytes,
                       4 * state_words(traits.state_bytes));
}

// The integer of a type that changes no minimum, or no maximum.
uint64 opposite_limit(DType dtype, Stat stat) {
  const bool is_signed = category_of(dtype) == Category::signed_integer;
  const std::size_t bits = dtype == DType::boolean ? 1 : 8 * size_of(dtype) - (is_signed ? 1 : 0);
  const uint64 largest = ~uint64{0} >> (64 - bits);
  return stat == Stat::min ? largest : (is_signed ? ~largest : 0);
}

// The CPU refuses an empty segment that has no result. The host cannot see a GPU's, so it gets a
// stated one.
void provide_for_empty_segments(const Problem& problem, const Fold& fold, Destination& output) {
  Parameters& parameters = output.parameters;
  if (parameters.has_initial || output.device_initial.data != nullptr) return;
  if (problem.join) {
    // Without has_initial it is never joined. It is zero for other types.
    constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
    constexpr float kNarrowNan = std::numeric_limits<float>::quiet_NaN();
    const DType real = real_part_of(fold.accumulator);
    if (real == DType::float64) parameters.set_initial(std::array{kNan, kNan});
    if (real == DType::float32) parameters.set_initial(std::array{kNarrowNan, kNarrowNan});
  } else if (const Stat stat = kReducerRules[fold.reducer].stat;
             (stat == Stat::min || stat == Stat::max) && is_integral(fold.accumulator)) {
    const DType values =
        problem.values ? problem.values->results[0].dtype : problem.inputs[0].dtype;
    parameters.set_initial(opposite_limit(values, stat));
    parameters.has_initial = true;
  }
}

// The kernel numbers its results by segment, then by sequence.
class CallBySegment {
 public:
  CallBySegment(const Problem& problem, const Call& call) : call_(call) {
    for (std::size_t i = 0; i < call.outputs.size(); ++i) {
      outputs_[i] = call.outputs[i];
      outputs_[i].walk =
          repeated(call.outputs[i].walk, {problem.segments->count, call.outputs[i].slice_stride});
      provide_for_empty_segments(problem, problem.folds[i], outputs_[i]);
    }
    call_.outputs = std::span(outputs_).first(call.outputs.size());
  }
  CallBySegment(const CallBySegment&) = delete;
  CallBySegment& operator=(const CallBySegment&) = delete;

  [[nodiscard]] const Call& get() const { return call_; }

 private:
  Call call_;
  std::array<Destination, kMaxFolds> outputs_{};
};

class SegmentedBackend final : public Backend {
 public:
  SegmentedBackend(const Problem& problem, const Call& likely)
      : SegmentedBackend(problem, likely, traits_of(problem), card(problem.device)) {}

  void run(const Call& given) const override {
    const KernelPlan& plan = kernels_.plan();
    const Device device = plan.problem.device;
    const DeviceScope scope(device);
    check_addresses(plan.problem, given, workspace_bytes() > 0);
    const CallBySegment call(plan.problem, given);
    const Kernel& kernel = kernels_.for_call(call.get());

    const CallScratch memory({device, given.stream}, given.workspace.data, launch_.zero_bytes(),
                             launch_.bytes() - launch_.zero_bytes());
    Arguments arguments(plan, call.get(), {});
    arguments.append_job(
        SegmentsOfArray{launch_.in(memory.counters),
                        {reinterpret_cast<const char*>(given.offsets), segments_.stride,
                         segments_.count, plan.problem.length, segments_.dtype == DType::int64}});
    launch(kernel, {static_cast<int>(launch_.blocks), launch_.threads, launch_.shared_bytes, true},
           arguments.bytes(), given.stream);
  }

  [[nodiscard]] std::size_t workspace_bytes() const override { return launch_.workspace_bytes(); }

  [[nodiscard]] std::string describe() const override {
    return text("kernel: ", kernels_.likely_label(), "\nlaunch: ", launch_.blocks,
                " blocks, which share segments over ", launch_.tiling.longest_unlisted,
                " positions\nmemory: ", workspace_bytes(), " bytes of workspace\n");
  }

 private:
  SegmentedBackend(const Problem& problem, const Call& likely, const ProblemTraits& traits,
                   const Card& gpu)
      : segments_(*problem.segments),
        launch_(shape_for(traits, gpu.warp_size), {gpu.warp_size, gpu.multiprocessors},
                4 * state_words(traits.state_bytes), problem.outputs, segments_.count,
                problem.length, 4 * state_words(traits.safe_state_bytes)),
        kernels_(kernel_plan_of(problem, {.shape = shape_for(traits, gpu.warp_size),
                                          .tiling = {},
                                          .threads = launch_.resident_threads}),
                 kReduceSegments, CallBySegment(problem, likely).get()) {}

  Segments segments_;
  SegmentLaunch launch_;
  KernelVariants kernels_;
};

}  // namespace

std::unique_ptr<Backend> make_segmented_backend(const Problem& problem, const Call& likely) {
  return std::make_unique<SegmentedBackend>(problem, likely);
}

}  // namespace axfold::detail::gpu
