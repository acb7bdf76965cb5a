// Folds with a reducer of the caller's own, compiled with the caller's code. A file that nvcc or
// hipcc compiles reaches GPUs too.
//
// An input is a TypedView, an IteratorView or the result of fuse. reducer.hpp describes reducers.
#pragma once

#include <concepts>
#include <cstddef>
#include <type_traits>
#include <vector>

#include "axfold/array.hpp"
#include "axfold/detail/functor/adapted.hpp"
#include "axfold/detail/functor/cpu.hpp"
#include "axfold/detail/functor/cpu_segments.hpp"
#include "axfold/detail/functor/plan.hpp"
#include "axfold/error.hpp"
#include "axfold/options.hpp"
#include "axfold/reducer.hpp"
#include "axfold/typed_view.hpp"

#if defined(AXFOLD_GPU_COMPILER)
#include "axfold/detail/nvcc/fold.cuh"
#include "axfold/detail/nvcc/segments.cuh"
#endif

// What follows is static, because it differs with the compiler and the instruction set: the linker
// must not give one file another's copy.
namespace axfold {
namespace detail {

template <class SourceType>
Fused<SourceType> as_fused(const Fused<SourceType>& input) {
  return input;
}

template <Readable Input>
auto as_fused(const Input& input) {
  return axfold::fuse(Unchanged{}, input);
}

template <class Input>
concept FoldInput = requires(const Input& input) { detail::as_fused(input); };

template <class Input>
using ElementOf = typename decltype(detail::as_fused(std::declval<const Input&>()).mapped)::Element;

template <class Output>
concept WritesBits = requires(const Output& out) {
  { *out } -> std::same_as<std::vector<bool>::reference>;
};

template <class Input, class Reducer>
constexpr bool check_fold() {
  static_assert(FoldInput<Input>,
                "axfold: the input must be a TypedView, an IteratorView or the result of fuse; for "
                "a View, write TypedView<const T>(view)");
  if constexpr (FoldInput<Input>) {
    return check_reducer<Reducer, ElementOf<Input>>();
  } else {
    return false;
  }
}

template <class Output, class Result>
constexpr bool check_output() {
  constexpr bool kIsOutput =
      std::is_same_v<Output, TypedView<Result>> ||
      (Indexable<Output> && requires(const Output& out, Result result) { *out = result; });
  static_assert(kIsOutput,
                "axfold: the output must be a TypedView of the result's type, or a random-access "
                "iterator that a result can be assigned to");
  static_assert(!WritesBits<Output>,
                "axfold: threads cannot write a std::vector<bool> at once; use bool or char "
                "elements, or fold");
  return kIsOutput;
}

namespace {

#if defined(__HIP__)
inline constexpr Device::Kind kCompiledFor = Device::Kind::hip;
#elif defined(__CUDACC__)
inline constexpr Device::Kind kCompiledFor = Device::Kind::cuda;
#else
inline constexpr Device::Kind kCompiledFor = Device::Kind::cpu;
#endif

// One call: checked when it is made. Only one with segments compiles their kernels.
template <class Input, class Reducer, bool kSegmented = false>
class FoldCall {
  using Element = ElementOf<Input>;
  using FusedInput = std::remove_cvref_t<decltype(detail::as_fused(std::declval<const Input&>()))>;
  using Inputs = decltype(FusedInput::mapped);
  using Engine = decltype(detail::adapt<Element>(std::declval<const Reducer&>()));

 public:
  using Result = ResultOf<Engine>;

  FoldCall(const Input& input, const Reducer& reducer, const FoldOptions& options,
           const View* offsets = nullptr)
      : input_(detail::as_fused(input)),
        reducer_(detail::adapt<Element>(reducer)),
        plan_(input_.views, options, Engine::kHasInitial, kCompiledFor, offsets) {}

  [[nodiscard]] const FoldPlan& plan() const { return plan_; }

  [[nodiscard]] std::size_t workspace_bytes() const {
    if (result_count() == 0) return 0;
#if defined(AXFOLD_GPU_COMPILER)
    if constexpr (kSegmented) {
      if (on_gpu()) return gpu::SegmentFoldLauncher<Inputs, Engine>(plan_).workspace_bytes();
    } else if (on_gpu()) {
      const gpu::Hardware hardware = gpu::hardware_of(plan_.device);
      return gpu::workspace_bytes(
          gpu::FoldLauncher<Inputs, Engine>(plan_, input_.mapped, hardware).launch());
    }
#endif
    if constexpr (kSegmented)
      return cpu::segment_fold_workspace_bytes(plan_, sizeof(typename Engine::State));
    return cpu::fold_workspace_bytes(plan_, sizeof(typename Engine::State));
  }

  template <class T>
  void write_to(const TypedView<T>& out) {
    run(Eraser::erased(out), MemoryAccess<T>{reinterpret_cast<char*>(out.data())});
  }

  template <class Iterator>
  void write_to(const Iterator& first) {
    run(detail::erase_iterator(first, plan_.result_shape, plan_.device),
        detail::iterator_access(first));
  }

  std::vector<Result> to_vector() {
    static_assert(std::is_trivially_copyable_v<Result>,
                  "axfold: a returned result must be trivially copyable; use fold_into");
    const auto count = static_cast<std::size_t>(result_count());
    if constexpr (kSame<Held<Result>, Result> && !kSame<Result, bool>) {
      if (!on_gpu()) {
        std::vector<Result> results(count);
        write_to(results.data());
        return results;
      }
    }
    Array bytes({count, sizeof(Result)}, DType::uint8, plan_.device, plan_.options.stream);
    write_to(static_cast<Result*>(bytes.mutable_data()));
    if (on_gpu()) bytes = Array::copy_of(bytes, Device::cpu());
    const MemoryAccess<const Result> written{static_cast<const char*>(bytes.data())};
    std::vector<Result> results;
    results.reserve(count);
    for (int64 i = 0; i < result_count(); ++i) results.push_back(written.read(i * written.kStep));
    return results;
  }

 private:
  [[nodiscard]] bool on_gpu() const { return plan_.device.kind != Device::Kind::cpu; }
  [[nodiscard]] int64 result_count() const { return plan_.outputs * plan_.segments; }

  template <class Sink>
  void run(const ErasedView& out, const Sink& sink) {
    plan_.bind(out, plan_.options.workspace.data != nullptr ? workspace_bytes() : 0);
    if (result_count() == 0) return;
    constexpr bool kVectorized = ConfiguredOf<Reducer>::kVectorized;
    if constexpr (kSegmented) {
#if defined(AXFOLD_GPU_COMPILER)
      if (on_gpu())
        return gpu::SegmentFoldLauncher<Inputs, Engine>(plan_).run(input_.mapped, reducer_, sink);
#endif
      cpu::segment_fold<kVectorized>(plan_, input_.mapped, reducer_, sink);
    } else {
#if defined(AXFOLD_GPU_COMPILER)
      if (on_gpu()) return gpu::launch_fold(plan_, input_.mapped, reducer_, sink);
#endif
      cpu::fold<kVectorized>(plan_, input_.mapped, reducer_, sink);
    }
  }

  FusedInput input_;
  Engine reducer_;
  FoldPlan plan_;
};

}  // namespace
}  // namespace detail

// Writes the results to a TypedView of their shape and type, or in row-major order to a
// random-access iterator, on the input's device. On a GPU it queues the work and does not wait.
// Different threads write different elements at once.
template <class Input, class Output, class Reducer>
// NOLINTNEXTLINE(performance-unnecessary-value-param): so that an array decays to a pointer
static void fold_into(const Input& input, Output out, const Reducer& reducer,
                      const FoldOptions& options = {}) {
  if constexpr (detail::check_fold<Input, Reducer>()) {
    using Call = detail::FoldCall<Input, Reducer>;
    if constexpr (detail::check_output<Output, typename Call::Result>())
      Call(input, reducer, options).write_to(out);
  }
}

// The results in row-major order, as a std::vector. Waits for a GPU.
template <class Input, class Reducer>
static auto fold(const Input& input, const Reducer& reducer, const FoldOptions& options = {}) {
  if constexpr (detail::check_fold<Input, Reducer>()) {
    return detail::FoldCall<Input, Reducer>(input, reducer, options).to_vector();
  }
}

// The only result. Waits for a GPU.
template <class Input, class Reducer>
static auto fold_all(const Input& input, const Reducer& reducer, const FoldOptions& options = {}) {
  if constexpr (detail::check_fold<Input, Reducer>()) {
    detail::FoldCall<Input, Reducer> call(input, reducer, options);
    call.plan().expect_one_output();
    return static_cast<typename decltype(call)::Result>(call.to_vector().front());
  }
}

// The size that the same call needs of a caller's workspace. It may be 0.
template <class Input, class Reducer>
static std::size_t fold_workspace_bytes(const Input& input, const Reducer& reducer,
                                        const FoldOptions& options = {}) {
  if constexpr (detail::check_fold<Input, Reducer>()) {
    return detail::FoldCall<Input, Reducer>(input, reducer, options).workspace_bytes();
  } else {
    return 0;
  }
}

// The same three for the segments of the one reduced axis; see Options::offsets. Positions count
// from each segment's start, and an empty segment needs with_initial.
template <class Input, class Output, class Reducer>
// NOLINTNEXTLINE(performance-unnecessary-value-param): so that an array decays to a pointer
static void segment_fold_into(const Input& input, const View& offsets, Output out,
                              const Reducer& reducer, const FoldOptions& options = {}) {
  if constexpr (detail::check_fold<Input, Reducer>()) {
    using Call = detail::FoldCall<Input, Reducer, true>;
    if constexpr (detail::check_output<Output, typename Call::Result>()) {
      Call(input, reducer, options, &offsets).write_to(out);
    }
  }
}

template <class Input, class Reducer>
static auto segment_fold(const Input& input, const View& offsets, const Reducer& reducer,
                         const FoldOptions& options = {}) {
  if constexpr (detail::check_fold<Input, Reducer>()) {
    return detail::FoldCall<Input, Reducer, true>(input, reducer, options, &offsets).to_vector();
  }
}

template <class Input, class Reducer>
static std::size_t segment_fold_workspace_bytes(const Input& input, const View& offsets,
                                                const Reducer& reducer,
                                                const FoldOptions& options = {}) {
  if constexpr (detail::check_fold<Input, Reducer>()) {
    return detail::FoldCall<Input, Reducer, true>(input, reducer, options, &offsets)
        .workspace_bytes();
  } else {
    return 0;
  }
}

}  // namespace axfold
