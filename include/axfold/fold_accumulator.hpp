// To `fold` what an Accumulator is to the statistics.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "axfold/detail/functor/chunks.hpp"
#include "axfold/fold.hpp"

#if defined(AXFOLD_GPU_COMPILER)
#include "axfold/detail/nvcc/chunks.cuh"
#endif

namespace axfold {

template <class Element, class Reducer>
class FoldAccumulator;

namespace detail {
namespace {

// One file's code for a reducer, which is private to it for the reason that fold.hpp gives.
template <class Engine, bool kVectorized>
class FoldJoiner final : public Joiner {
  using State = typename Engine::State;

 public:
  FoldJoiner(const Engine& reducer, int64 outputs) : reducer_(reducer), outputs_(outputs) {}

  [[nodiscard]] int64 buffer_bytes() const override { return outputs_ * int64{sizeof(State)}; }

  void join(const Chain& chain, char* to, [[maybe_unused]] Place place) const override {
#if defined(AXFOLD_GPU_COMPILER)
    if (place.device.kind != Device::Kind::cpu) {
      return gpu::launch_chain(chain, outputs_, to, reducer_, place);
    }
#endif
    auto* const joined = reinterpret_cast<State*>(to);
    const auto* so_far = reinterpret_cast<const State*>(chain.links[0].buffer);
    for (int64 link = 1; link < chain.count; ++link, so_far = joined) {
      const auto* next = reinterpret_cast<const State*>(chain.links[link].buffer);
      const State* left = chain.is_on_left(link) ? next : so_far;
      const State* right = chain.is_on_left(link) ? so_far : next;
      for (int64 i = 0; i < outputs_; ++i) joined[i] = reducer_.join(left[i], right[i]);
    }
  }

  template <class Inputs>
  void fill(FoldPlan& plan, const Inputs& mapped, std::span<const Subtree> subtrees,
            int64 origin) const {
    plan.bind(
        ErasedView::of_memory(subtrees[0].buffer, sizeof(State), plan.result_shape, plan.device),
        0);
    plan.origin = origin;
#if defined(AXFOLD_GPU_COMPILER)
    if (plan.device.kind != Device::Kind::cpu)
      return gpu::launch_subtrees(plan, mapped, reducer_, subtrees);
#endif
    using Leaves = cpu::TypedLeaves<kVectorized, Inputs, Engine, int>;
    const int no_sink = 0;
    const Leaves leaves{mapped, reducer_, no_sink};
    cpu::fold_subtrees(plan,
                       {&leaves, sizeof(State), Leaves::rows, Leaves::columns, Leaves::general,
                        Leaves::join, nullptr},
                       subtrees);
  }

 private:
  Engine reducer_;
  int64 outputs_;
};

struct ThisFile {};

}  // namespace

template <class Element, class Reducer>
Subtrees& subtrees_of(FoldAccumulator<Element, Reducer>& accumulator) {
  return accumulator.subtrees_;
}

}  // namespace detail

// As Accumulator, but a chunk is an input of `fold` whose elements have this type. A position that
// `lift` is told counts from index 0, whatever the start.
template <class Element, class Reducer>
class FoldAccumulator {
  static_assert(detail::check_reducer<Reducer, Element>());
  using Engine = decltype(detail::adapt<Element>(std::declval<const Reducer&>()));
  using State = typename Engine::State;

 public:
  using Result = detail::ResultOf<Engine>;

  // The options' stream and executor are not kept: pass them to update. The results are a flat
  // list, with or without keepdims.
  explicit FoldAccumulator(const Reducer& reducer, const FoldOptions& options = {},
                           std::int64_t start = 0)
      : reducer_(detail::adapt<Element>(reducer)),
        threads_(options.threads),
        subtrees_(detail::subtrees_for_fold(options, start)) {}

  // Of the options, only the stream and the executor may be given.
  template <class Input, class = detail::ThisFile>
  void update(const Input& chunk, const RunOptions& run = {}) {
    static_assert(std::is_same_v<detail::ElementOf<Input>, Element>,
                  "axfold: the chunk's elements must have the accumulator's type");
    detail::check_fold_update(run);
    const auto input = detail::as_fused(chunk);
    const FoldOptions options{.axes = subtrees_.axes(),
                              .threads = threads_,
                              .stream = run.stream,
                              .executor = run.executor};
    detail::FoldPlan plan(input.views, options, true, detail::kCompiledFor);
    using Joiner = detail::FoldJoiner<Engine, detail::ConfiguredOf<Reducer>::kVectorized>;
    const auto joiner = std::make_shared<const Joiner>(reducer_, plan.outputs);
    detail::FoldTypes types{std::nullopt, sizeof(Element), sizeof(State)};
    if constexpr (detail::HasDType<Element>) types.element = dtype_of<Element>;
    detail::append_to_fold(subtrees_, plan, types, joiner,
                           [&](std::span<const detail::Subtree> subtrees, std::int64_t origin) {
                             joiner->fill(plan, input.mapped, subtrees, origin);
                           });
  }

  // The reducers must be equal, which is not checked.
  void merge(const FoldAccumulator& later) { detail::merge_folds(subtrees_, later.subtrees_); }

  [[nodiscard]] std::int64_t start() const { return subtrees_.start(); }
  [[nodiscard]] std::int64_t stop() const { return subtrees_.stop(); }

  // In row-major order, finished on the CPU. Waits for a GPU.
  [[nodiscard]] std::vector<Result> results() const {
    std::vector<Result> all;
    detail::finish_fold(
        subtrees_, Engine::kHasInitial, [&](const char* buffer, std::int64_t length) {
          const std::int64_t outputs = subtrees_.form()->outputs;
          all.reserve(static_cast<std::size_t>(outputs));
          for (std::int64_t i = 0; i < outputs; ++i) {
            if (length > 0) {
              all.push_back(reducer_.finish(reinterpret_cast<const State*>(buffer)[i], length));
            } else if constexpr (Engine::kHasInitial) {
              all.push_back(reducer_.empty());
            }
          }
        });
    return all;
  }

 private:
  template <class AnyElement, class AnyReducer>
  friend detail::Subtrees& detail::subtrees_of(FoldAccumulator<AnyElement, AnyReducer>&);

  Engine reducer_;
  int threads_;
  detail::Subtrees subtrees_;
};

// Spares naming the reducer's type.
template <class Element, class Reducer>
FoldAccumulator<Element, Reducer> fold_accumulator(const Reducer& reducer,
                                                   const FoldOptions& options = {},
                                                   std::int64_t start = 0) {
  return FoldAccumulator<Element, Reducer>(reducer, options, start);
}

}  // namespace axfold
