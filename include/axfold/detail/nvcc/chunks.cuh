// The GPU's side of a FoldAccumulator; gpu/chunks/cut.hpp has the method.
#pragma once

#include <span>

#include "axfold/detail/gpu/chunks/kernels.hpp"
#include "axfold/detail/host/subtrees.hpp"
#include "axfold/detail/nvcc/fold.cuh"

namespace axfold::detail::gpu {

// An Adapted reducer whose positions count from `origin`, and whose result is its state.
template <class Adapted>
struct InChunk : Adapted {
  using State = typename Adapted::State;

  int64 origin;

  template <class Element>
  [[nodiscard]] AXFOLD_DEVICE State lift_at(const Element& x, int64 position) const {
    return Adapted::lift_at(x, origin + position);
  }
  AXFOLD_DEVICE static State finish(const State& state, int64 /*count*/) { return state; }
  void empty() const = delete;
};

// Turns a walk over a buffer, which counts bytes, into one that counts states.
template <class State>
struct StateBufferOrder {
  AnyMap bytes;

  [[nodiscard]] AXFOLD_DEVICE int64 offset(int64 output) const {
    return bytes.offset(output) / int64{sizeof(State)};
  }
};

template <class Loader, class Reducer>
struct SubtreeArguments {
  ChunkCut cut;
  Loader loader;
  Reducer reducer;
  StateBufferOrder<typename Reducer::State> order;
};

template <class Loader, class Reducer>
__global__ void __launch_bounds__(kMaxBlockThreads)
    subtree_kernel(AXFOLD_GRID_CONSTANT SubtreeArguments<Loader, Reducer> arguments) {
  gpu::fold_subtrees<Boxed<typename Reducer::State>>(
      arguments.cut, arguments.loader, Boxing<Reducer>{arguments.reducer}, arguments.order);
}

template <class Adapted>
struct ChainArguments {
  ChainJob job;
  Adapted reducer;
};

template <class Adapted>
__global__ void __launch_bounds__(kMaxBlockThreads)
    chain_kernel(AXFOLD_GRID_CONSTANT ChainArguments<Adapted> arguments) {
  using Stored = Boxed<typename Adapted::State>;
  const ChainJob& job = arguments.job;
  gpu::fold_chain<Stored>(job, Boxing<Adapted>{arguments.reducer},
                          [&](int64 output, const Stored& state) {
                            StateBuffer<Stored>{job.to, job.outputs}.put(output, state);
                          });
}

template <class Arguments>
void start_small(void (*kernel)(Arguments), Arguments arguments, int64 blocks, int threads,
                 std::size_t shared_bytes, Stream stream) {
  require_a_grid(blocks);
  throw_on_failure(gpu::start_kernel(kernel, blocks, threads, static_cast<int>(shared_bytes),
                                     arguments, stream_of(stream)));
}

template <class Adapted>
void launch_chain(const Chain& chain, int64 outputs, char* to, const Adapted& reducer,
                  Place place) {
  constexpr int64 kStateBytes = sizeof(typename Adapted::State);
  const DeviceScope scope(place.device);
  ChainJob job(chain, outputs, kStateBytes);
  job.to = to;
  gpu::start_small(&chain_kernel<Adapted>, ChainArguments<Adapted>{job, reducer}, job.grid_blocks(),
                   job.threads, static_cast<std::size_t>(job.threads * kStateBytes), place.stream);
}

template <class Inputs, class Reducer>
void launch_blocks(const FoldPlan& plan, const Inputs& mapped, const Reducer& reducer,
                   const ChunkCut& cut) {
  using State = typename Reducer::State;
  FoldPlan blocks = plan;
  blocks.outputs *= cut.blocks;
  blocks.length = cut.block_length();
  blocks.first = cut.first_in_blocks;
  blocks.result = repeated(plan.result, {cut.blocks, plan.outputs * int64{sizeof(State)}});
  const auto in_windows = [&]<class Loader>(const Loader& loader) {
    return WindowLoader<Loader, int64>{loader, blocks.first, blocks.length, Divisor(plan.outputs)};
  };
  gpu::launch_fold(blocks, mapped, reducer, MemoryAccess<State>{cut.block_buffer}, in_windows);
}

// The plan is bound to a buffer.
template <class Function, class Indices, class... Accesses, class Adapted>
void launch_subtrees(const FoldPlan& plan,
                     const MappedInputs<Function, Indices, Accesses...>& mapped,
                     const Adapted& adapted, std::span<const Subtree> subtrees) {
  using Loader = FusedLoader<Indices, ElementReader<Accesses>...>;
  using Reducer = Fusing<Function, Indices, InChunk<Adapted>>;
  constexpr int64 kStateBytes = sizeof(typename Adapted::State);
  if (plan.length > ChunkCut::kMaxPositions) {
    throw Error(Error::Kind::value, "the chunk has sequences of " + std::to_string(plan.length) +
                                        "; expected at most 2^40 on a GPU");
  }
  const DeviceScope scope(plan.device);
  const InChunk<Adapted> reducer{adapted, plan.origin};
  ChunkCut cut(subtrees.data(), static_cast<int>(subtrees.size()), plan.outputs, kStateBytes,
               (sizeof(Loaded<Accesses>) + ...));
  const Array block_buffer({cut.blocks, plan.outputs, kStateBytes}, DType::uint8, plan.device,
                           plan.options.stream);
  cut.block_buffer = static_cast<char*>(block_buffer.mutable_data());
  if (cut.blocks > 0) gpu::launch_blocks(plan, mapped, reducer, cut);
  const SubtreeArguments<Loader, Reducer> arguments{
      cut, Loader::of(plan, mapped, false), {reducer, mapped.function}, {AnyMap(plan.result)}};
  gpu::start_small(&subtree_kernel<Loader, Reducer>, arguments, cut.grid_blocks(), cut.threads,
                   static_cast<std::size_t>(cut.threads * kStateBytes), plan.options.stream);
}

}  // namespace axfold::detail::gpu
