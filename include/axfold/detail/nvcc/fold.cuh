// The GPU's side of axfold/fold.hpp. Each fold compiles four kernels, and takes one by its layout:
//
//   rows of vectors       long sequences, adjacent and aligned in every operand
//   rows of elements      other sequences that run along memory
//   columns of vectors    neighbouring sequences are adjacent and aligned in every operand
//   columns of elements   the rest, short rows among them
#pragma once

#include <algorithm>
#include <optional>
#include <string>

#include "axfold/array.hpp"
#include "axfold/detail/host/device_scope.hpp"
#include "axfold/detail/nvcc/strided.cuh"
#include "axfold/error.hpp"

namespace axfold::detail::gpu {

inline void throw_on_failure(GpuStatus status) {
  if (status == kSuccess) return;
  // Or the caller's next check of a launch of its own would report it again.
  static_cast<void>(AXFOLD_VENDOR(GetLastError)());
  throw Error(Error::Kind::device, std::string("fold: ") + kVendor +
                                       " failed: " + AXFOLD_VENDOR(GetErrorString)(status));
}

inline void require_a_grid(int64 blocks) {
  if (fits_in_a_grid(blocks)) return;
  throw Error(Error::Kind::value, "fold: the input needs " + std::to_string(blocks) +
                                      " GPU blocks; expected fewer than 2^" +
                                      std::to_string(kGridBits) + ", so fold it in parts");
}

inline GpuStream stream_of(Stream stream) {
  return stream ? static_cast<GpuStream>(stream) : legacy_stream();
}

// An Adapted reducer behind the fused function.
template <class Function, class Indices, class Adapted>
struct Fusing;

template <class Function, std::size_t... kIndex, class Adapted>
struct Fusing<Function, std::index_sequence<kIndex...>, Adapted> : Adapted {
  Function function;

  template <class Element>
  [[nodiscard]] AXFOLD_DEVICE typename Adapted::State lift(const Element& x) const {
    return this->lift_at(function(unbox(access_at<kIndex>(x.operands))...), x.position);
  }
};

enum class Route {
  empty,
  rows_of_vectors,
  rows_of_elements,
  columns_of_vectors,
  columns_of_elements
};

template <class Inputs, class Adapted>
class FoldLauncher;

template <class Function, class Indices, class... Accesses, class Adapted>
class FoldLauncher<MappedInputs<Function, Indices, Accesses...>, Adapted> {
  using Inputs = MappedInputs<Function, Indices, Accesses...>;
  using Reducer = Fusing<Function, Indices, Adapted>;

  static constexpr int kSlot = kSlotBytes<Reducer>;
  static constexpr int kElementBytes = (sizeof(Loaded<Accesses>) + ...);
  // An iterator's elements are loaded one by one, so many would only spread a warp's loads.
  static constexpr int kRowVector = std::min(
      {how_many(kLoadBytes, sizeof(Loaded<Accesses>), Accesses::kInMemory ? kLoadBytes : 4)...});
  static constexpr int kColumnVector = how_many(Tuning{}.columns.state_bytes, kSlot, kRowVector);

  using RowsOfVectors = RowsFor<kRowVector, kElementBytes, kSlot>;
  using RowsOfElements = RowsFor<1, kElementBytes, kSlot>;
  using ColumnsOfVectors = ColumnsFor<kColumnVector, kElementBytes, kSlot>;
  using ColumnsOfElements = ColumnsFor<1, kElementBytes, kSlot>;

  template <int kVector>
  using VectorLoader =
      FusedLoader<Indices, VectorReader<Accesses, kVector, (sizeof...(Accesses) > 1)>...>;
  using ElementLoader = FusedLoader<Indices, ElementReader<Accesses>...>;

 public:
  FoldLauncher(const FoldPlan& plan, const Inputs& mapped, const Hardware& hardware)
      : plan_(plan), mapped_(mapped), route_(choose_route()), launch_(choose_launch(hardware)) {
    require_a_grid(launch_.blocks);
  }

  [[nodiscard]] Route route() const { return route_; }
  [[nodiscard]] const Launch& launch() const { return launch_; }

  // wrap(loader) gives the loader that the kernel gets.
  template <class Sink, class Wrap>
  GpuStatus run(const Adapted& adapted, const Sink& sink, const Wrap& wrap, void* workspace,
                GpuStream stream) const {
    using Storer = SinkStorer<Sink>;
    const bool columns = launch_.shape.kind == KernelKind::columns;
    const auto operation_of = [&](const auto& loader) {
      using Loader = std::remove_cvref_t<decltype(wrap(loader))>;
      return Operation<Loader, Reducer, Storer>{
          wrap(loader), {adapted, mapped_.function}, {sink, plan_.result}};
    };
    const auto start = [&]<class Shape, class Loader>() {
      auto operation = operation_of(Loader::of(plan_, mapped_, columns));
      return gpu::enqueue(&reduce_kernel<Shape, decltype(operation)>, launch_, operation, workspace,
                          stream);
    };
    switch (route_) {
      case Route::rows_of_vectors:
        return start.template operator()<RowsOfVectors, VectorLoader<kRowVector>>();
      case Route::rows_of_elements:
        return start.template operator()<RowsOfElements, ElementLoader>();
      case Route::columns_of_vectors:
        return start.template operator()<ColumnsOfVectors, VectorLoader<kColumnVector>>();
      case Route::columns_of_elements:
        return start.template operator()<ColumnsOfElements, ElementLoader>();
      case Route::empty: break;
    }
    auto operation = operation_of(ElementLoader::of(plan_, mapped_, columns));
    return gpu::enqueue(&reduce_few_kernel<1, decltype(operation)>, launch_, operation, workspace,
                        stream);
  }

 private:
  // A warp folds a whole node whatever the length, so it gets no sequence far shorter than one.
  [[nodiscard]] Route choose_route() const {
    if (plan_.length == 0) return Route::empty;
    if (plan_.prefers_columns) {
      return VectorLoader<kColumnVector>::suits(plan_, mapped_, true) ? Route::columns_of_vectors
                                                                      : Route::columns_of_elements;
    }
    if (4 * plan_.length < RowsOfElements::kNode) return Route::columns_of_elements;
    const bool is_long = 2 * plan_.length > RowsOfVectors::kNode;
    return is_long && plan_.first % kRowVector == 0 &&
                   VectorLoader<kRowVector>::suits(plan_, mapped_, false)
               ? Route::rows_of_vectors
               : Route::rows_of_elements;
  }

  [[nodiscard]] Launch choose_launch(const Hardware& hardware) const {
    // Every operand has whole vectors throughout, so all the outputs count as one run.
    const Chooser chooser(traits_for_compiled(plan_.outputs, plan_.length, kElementBytes, kSlot),
                          hardware, {});
    switch (route_) {
      case Route::rows_of_vectors: return chooser.choose_for(RowsOfVectors::shape());
      case Route::rows_of_elements: return chooser.choose_for(RowsOfElements::shape());
      case Route::columns_of_vectors: return chooser.choose_for(ColumnsOfVectors::shape());
      case Route::columns_of_elements: return chooser.choose_for(ColumnsOfElements::shape());
      default: return launch_for_few(plan_.outputs, 0);
    }
  }

  const FoldPlan& plan_;
  const Inputs& mapped_;
  Route route_;
  Launch launch_;
};

inline Hardware hardware_of(Device device) {
  Hardware hardware{kWarpSize, 0};
  throw_on_failure(AXFOLD_VENDOR(DeviceGetAttribute)(&hardware.multiprocessors,
                                                     kMultiprocessorCount, device.index));
  return hardware;
}

// Calls run(workspace, stream) on the plan's device, with the caller's workspace or a pooled one.
template <class Run>
void with_workspace(const FoldPlan& plan, std::size_t bytes, const Run& run) {
  const DeviceScope scope(plan.device);
  const Stream stream = plan.options.stream;
  void* workspace = plan.options.workspace.data;
  std::optional<Array> pooled;
  if (bytes > 0 && !workspace) {
    workspace = pooled.emplace(Dims{bytes}, DType::uint8, plan.device, stream).mutable_data();
  }
  throw_on_failure(run(workspace, stream_of(stream)));
}

// The plan is checked, bound to the sink, and has at least one output.
template <class Inputs, class Adapted, class Sink, class Wrap = Unchanged>
void launch_fold(const FoldPlan& plan, const Inputs& mapped, const Adapted& reducer,
                 const Sink& sink, const Wrap& wrap = {}) {
  const FoldLauncher<Inputs, Adapted> launcher(plan, mapped, hardware_of(plan.device));
  with_workspace(plan, workspace_bytes(launcher.launch()), [&](void* workspace, GpuStream stream) {
    return launcher.run(reducer, sink, wrap, workspace, stream);
  });
}

}  // namespace axfold::detail::gpu
