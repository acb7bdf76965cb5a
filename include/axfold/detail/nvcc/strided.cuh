// A fold's loaders and its storer. Their kernels are compiled before any layout is known, so ranks
// and strides are arguments, and there are just two ways to load: by vectors, or anyhow.
#pragma once

#include <utility>

#include "axfold/detail/functor/access.hpp"
#include "axfold/detail/functor/plan.hpp"
#include "axfold/detail/nvcc/launch.cuh"

namespace axfold::detail::gpu {

// An IndexMap of any rank.
class AnyMap {
 public:
  explicit AnyMap(const Walk& walk) : outer_stride_(walk[0].stride), inner_rank_(walk.rank() - 1) {
    for (int i = 0; i < inner_rank_; ++i) {
      const Walk::Axis axis = walk[inner_rank_ - i];
      inner_[i] = {axis.stride, Divisor(greater<int64>(axis.size, 1))};
    }
  }

  [[nodiscard]] AXFOLD_INLINE int64 offset(int64 index) const {
    int64 sum = 0;
    AXFOLD_KEEP_LOOP
    for (int i = 0; i < inner_rank_; ++i) {
      const auto [run, place] = inner_[i].size.divide(index);
      sum += place * inner_[i].stride;
      index = run;
    }
    return sum + index * outer_stride_;
  }

 private:
  struct Axis {
    int64 stride = 0;
    Divisor size;
  };

  int64 outer_stride_;
  int inner_rank_;
  Axis inner_[kMaxRank - 1];
};

// Whether the walk's strides, but for the `skipped` innermost, are multiples of `bytes`.
inline bool keeps_alignment(const Walk& walk, int64 bytes, int skipped = 0) {
  for (int axis = 0; axis < walk.rank() - skipped; ++axis) {
    if (walk[axis].stride % bytes != 0) return false;
  }
  return true;
}

inline bool is_aligned(const void* address, int64 bytes) {
  return reinterpret_cast<int64>(address) % bytes == 0;
}

template <class Access>
using Loaded = Boxed<std::remove_cv_t<typename Access::Element>>;

// One operand, an element at a time.
template <class Access>
class ElementReader {
 public:
  using Element = Loaded<Access>;

  ElementReader(const Access& access, const FoldOperand& operand, bool /*columns*/)
      : kept(operand.kept), reduced_(operand.reduced), access_(access) {
    if constexpr (Access::kInMemory) {
      aligned_ = is_aligned(access.data, kAlignment) && keeps_alignment(operand.kept, kAlignment) &&
                 keeps_alignment(operand.reduced, kAlignment);
    }
  }

  template <int kCount>
  [[nodiscard]] AXFOLD_DEVICE Vector<Element, 1> read(int64 start, int64 position) const {
    const int64 offset = start + reduced_.offset(position);
    if constexpr (!Access::kInMemory) {
      return {{gpu::box(access_.read(offset))}};
    } else if (aligned_ || kAlignment == 1) {
      return {{load_input<Element, kAlignment>(access_.data + offset)}};
    } else {
      return {{load_input<Element, 1>(access_.data + offset)}};
    }
  }

  AnyMap kept;

 private:
  static constexpr int kAlignment = alignof(typename Access::Element);

  AnyMap reduced_;
  Access access_;
  bool aligned_ = false;
};

// One operand, kVector neighbouring positions or sequences at a time. It has no loop over axes,
// which would keep a thread's loads from going out together.
template <class Access, int kVector, bool kMayRepeat>
class VectorReader {
 public:
  using Element = Loaded<Access>;

  static bool suits(const Access& access, const FoldOperand& operand, bool columns) {
    const Walk& along = columns ? operand.kept : operand.reduced;
    const Walk& other = columns ? operand.reduced : operand.kept;
    const auto [size, stride] = along.inner();
    const bool has_whole_vectors = size % kVector == 0 || (!columns && along.rank() == 1);
    if (operand.reduced.rank() > 2 || !has_whole_vectors) return false;
    if constexpr (Access::kInMemory) {
      const bool repeats = kMayRepeat && stride == 0;
      const int bytes = repeats ? kElementAlignment : kVectorAlignment;
      return (repeats || stride == Access::kStep) && is_aligned(access.data, bytes) &&
             keeps_alignment(other, bytes) && keeps_alignment(along, bytes, 1);
    } else {
      return true;
    }
  }

  VectorReader(const Access& access, const FoldOperand& operand, bool columns)
      : kept(operand.kept),
        reduced_{operand.reduced.inner().stride,
                 Divisor(operand.reduced.inner().size),
                 {operand.reduced[0].stride}},
        step_((columns ? operand.kept : operand.reduced).inner().stride),
        access_(access) {}

  // kCount is kVector or 1.
  template <int kCount>
  [[nodiscard]] AXFOLD_DEVICE Vector<Element, kCount> read(int64 start, int64 position) const {
    const int64 offset = start + reduced_.offset(position);
    Vector<Element, kCount> vector;
    if constexpr (!Access::kInMemory) {
      AXFOLD_UNROLL
      for (int i = 0; i < kCount; ++i) vector[i] = gpu::box(access_.read(offset + i * step_));
    } else if (kCount < kVector || (kMayRepeat && step_ == 0)) {
      const auto element = load_input<Element, kElementAlignment>(access_.data + offset);
      AXFOLD_UNROLL
      for (int i = 0; i < kCount; ++i) vector[i] = element;
    } else {
      vector = load_input<Vector<Element, kCount>, kVectorAlignment>(access_.data + offset);
    }
    return vector;
  }

  AnyMap kept;

 private:
  static constexpr int kVectorAlignment = kWordBytes<Vector<Element, kVector>, kLoadBytes>;
  static constexpr int kElementAlignment = kWordBytes<Element, alignof(typename Access::Element)>;

  IndexMap<2> reduced_;
  int64 step_;
  Access access_;
};

template <class Indices, class... Parts>
struct Bundle;

template <std::size_t... kIndex, class... Parts>
struct Bundle<std::index_sequence<kIndex...>, Parts...> : Numbered<kIndex, Parts>... {};

// The operands' readers in step. The fused function waits for lift, so that no load waits for it.
template <class Indices, class... Readers>
struct FusedLoader;

template <std::size_t... kIndex, class... Readers>
struct FusedLoader<std::index_sequence<kIndex...>, Readers...> {
  using Indices = std::index_sequence<kIndex...>;
  using Cursor = Vector<int64, sizeof...(Readers)>;
  struct Element {
    Bundle<Indices, typename Readers::Element...> operands;
    int64 position;
  };

  Bundle<Indices, Readers...> readers;

  template <class Inputs>
  static bool suits(const FoldPlan& plan, const Inputs& mapped, bool columns) {
    return (Readers::suits(access_at<kIndex>(mapped), plan.inputs[kIndex], columns) && ...);
  }

  template <class Inputs>
  static FusedLoader of(const FoldPlan& plan, const Inputs& mapped, bool columns) {
    return {{{Readers(access_at<kIndex>(mapped), plan.inputs[kIndex], columns)}...}};
  }

  [[nodiscard]] AXFOLD_DEVICE Cursor sequence(int64 output) const {
    return {{access_at<kIndex>(readers).kept.offset(output)...}};
  }

  [[nodiscard]] AXFOLD_DEVICE Element one(const Cursor& cursor, int64 position) const {
    return along<1>(cursor, position)[0];
  }

  template <int kCount>
  [[nodiscard]] AXFOLD_DEVICE auto along(const Cursor& cursor, int64 position) const {
    return zip<kCount>(
        position, 1, access_at<kIndex>(readers).template read<kCount>(cursor[kIndex], position)...);
  }

  template <int kCount>
  [[nodiscard]] AXFOLD_DEVICE auto across(const Cursor& cursor, int64 first, int ahead) const {
    const int64 position = first + ahead;
    return zip<kCount>(
        position, 0, access_at<kIndex>(readers).template read<kCount>(cursor[kIndex], position)...);
  }

 private:
  template <int kCount, class... Vectors>
  AXFOLD_DEVICE static Vector<Element, kCount> zip(int64 position, int step,
                                                   const Vectors&... vectors) {
    Vector<Element, kCount> elements;
    AXFOLD_UNROLL
    for (int i = 0; i < kCount; ++i) elements[i] = {{{vectors[i]}...}, position + i * step};
    return elements;
  }
};

// Sink is a MemoryAccess or an IteratorAccess.
template <class Sink>
class SinkStorer {
 public:
  SinkStorer(const Sink& sink, const Walk& walk) : outputs_(walk), sink_(sink) {
    if constexpr (Sink::kInMemory) {
      constexpr int kAlignment = alignof(typename Sink::Element);
      aligned_ = is_aligned(sink.data, kAlignment) && keeps_alignment(walk, kAlignment);
    }
  }

  template <class Result>
  AXFOLD_DEVICE void put(int64 output, const Result& result) const {
    const int64 offset = outputs_.offset(output);
    if constexpr (Sink::kInMemory) {
      using T = typename Sink::Element;
      if (aligned_) return gpu::store<alignof(T)>(sink_.data + offset, static_cast<T>(result));
    }
    sink_.write(offset, result);
  }

 private:
  AnyMap outputs_;
  Sink sink_;
  bool aligned_ = false;
};

}  // namespace axfold::detail::gpu
