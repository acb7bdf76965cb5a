// A loader gives a kernel the elements of each output's sequence:
//
//   sequence(output) -> Cursor
//   one(cursor, position)          an element
//   along<n>(cursor, position)     n positions of this sequence; position is a multiple of n,
//                                  unless the Placement claims no more than an element's alignment
//   across<n>(cursor, first, i)    position first + i of n neighbouring sequences
//   expect(cursor, position)       starts to fetch what `along` will read there
//   dense<n>(cursor, index)        n elements of a dense array, counted in memory's order from
//                                  the cursor that origin(index) gives
//
// A loader is made for one of the last three; its Placement speaks of that one.
#pragma once

#include "axfold/detail/core/pair.hpp"
#include "axfold/detail/gpu/access.hpp"
#include "axfold/detail/gpu/index_map.hpp"
#include "axfold/detail/gpu/memory.hpp"

namespace axfold::detail::gpu {

template <class T, Placement kPlacement>
struct ArrayLoader {
  using Element = T;
  using Cursor = const char*;
  static constexpr Access kAccess = kPlacement.access;
  static constexpr int kAlignment = kPlacement.alignment;
  static constexpr int64 kSize = sizeof(T);
  static constexpr bool kIsCopyable = kAlignment >= kSize;

  const char* data;
  IndexMap<kPlacement.kept_rank> kept;
  IndexMap<kPlacement.reduced_rank> reduced;

  [[nodiscard]] AXFOLD_DEVICE Cursor sequence(int64 output) const {
    return data + kept.offset(output);
  }

  template <class Index>
  [[nodiscard]] AXFOLD_DEVICE T one(Cursor cursor, Index position) const {
    return element_at(cursor + reduced.offset(position));
  }

  template <int kCount, class Index>
  [[nodiscard]] AXFOLD_DEVICE Vector<T, kCount> along(Cursor cursor, Index position) const {
    if constexpr (kAccess == Access::adjacent && kPlacement.reduced_rank == 1) {
      return dense<kCount>(cursor, position);
    } else if constexpr (kAccess == Access::two_runs) {
      const int64 first = reduced.offset(position);
      const int64 jump =
          reduced.offset(position + (kCount - 1)) - first - (kCount - 2) * reduced.stride;
      const Index before_jump =
          static_cast<Index>(reduced.size.value()) - reduced.size.divide(position).remainder;
      const char* address = cursor + first;
      return gather<kCount>([&](int i) {
        return i == 0 ? address : address += i == before_jump ? jump : reduced.stride;
      });
    } else if constexpr (kAccess == Access::strided && kPlacement.reduced_rank > 1) {
      return gather<kCount>([&](int i) { return cursor + reduced.offset(position + i); });
    } else {
      return vector_at<kCount>(cursor + reduced.offset(position), reduced.stride);
    }
  }

  template <int kCount, class Index>
  [[nodiscard]] AXFOLD_DEVICE Vector<T, kCount> across(Cursor cursor, Index first,
                                                       int ahead) const {
    // Kept apart, the two offsets are computed once for a batch and once for the kernel.
    const int64 offset = kPlacement.reduced_rank == 1
                             ? reduced.offset(first) + reduced.offset(ahead)
                             : reduced.offset(first + ahead);
    return vector_at<kCount>(cursor + offset, kept.stride);
  }

  template <class Index>
  AXFOLD_DEVICE void expect(Cursor cursor, Index position) const {
    if constexpr (kAccess == Access::adjacent) expect_load(cursor + reduced.offset(position));
  }

  // What is left of a position's run: a loader of its only sequence, and its length.
  template <class Index>
  [[nodiscard]] AXFOLD_DEVICE auto run_from(Cursor cursor, Index position) const {
    using Run = ArrayLoader<T, Placement{1, 1, Access::strided, kAlignment}>;
    return Pair<Run, int64>{{cursor + reduced.offset(position), {0}, {reduced.stride}},
                            reduced.size.value() - reduced.size.divide(position).remainder};
  }

  [[nodiscard]] AXFOLD_DEVICE Cursor origin(int64 index) const { return data + index * kSize; }

  // Elements from the last 16-byte boundary to the array's first.
  [[nodiscard]] AXFOLD_DEVICE int place_of_first() const {
    return static_cast<int>(reinterpret_cast<uint64>(data) % 16 / sizeof(T));
  }

  template <int kCount, class Index>
  [[nodiscard]] AXFOLD_DEVICE Vector<T, kCount> dense(Cursor cursor, Index index) const {
    if constexpr (kCount == 1) {
      return {{element_at(cursor + index * kSize)}};
    } else {
      return load_input<Vector<T, kCount>, kAlignment>(cursor + index * kSize);
    }
  }

 private:
  AXFOLD_DEVICE static T element_at(const char* address) {
    return load_input<T, kAlignment>(address);
  }

  template <int kCount, class AddressOf>
  AXFOLD_DEVICE static Vector<T, kCount> gather(const AddressOf& address_of) {
    return vector_of<kCount>([&](int i) { return element_at(address_of(i)); });
  }

  template <int kCount>
  AXFOLD_DEVICE static Vector<T, kCount> vector_at(const char* address, int64 stride) {
    if constexpr (kAccess == Access::adjacent) {
      return load_input<Vector<T, kCount>, kAlignment>(address);
    } else {
      return gather<kCount>(
          [&](int i) { return kAccess == Access::repeated ? address : address + i * stride; });
    }
  }
};

// Two loaders in step; nest it for more.
template <class First, class Second>
struct ZipLoader {
  using Element = Pair<typename First::Element, typename Second::Element>;
  using Cursor = Pair<typename First::Cursor, typename Second::Cursor>;

  First first;
  Second second;

  [[nodiscard]] AXFOLD_DEVICE Cursor sequence(int64 output) const {
    return {first.sequence(output), second.sequence(output)};
  }

  template <class Index>
  [[nodiscard]] AXFOLD_DEVICE Element one(const Cursor& cursor, Index position) const {
    return {first.one(cursor.first, position), second.one(cursor.second, position)};
  }

  template <int kCount, class Index>
  [[nodiscard]] AXFOLD_DEVICE auto along(const Cursor& cursor, Index position) const {
    return zip(first.template along<kCount>(cursor.first, position),
               second.template along<kCount>(cursor.second, position));
  }

  template <int kCount, class Index>
  [[nodiscard]] AXFOLD_DEVICE auto across(const Cursor& cursor, Index position, int ahead) const {
    return zip(first.template across<kCount>(cursor.first, position, ahead),
               second.template across<kCount>(cursor.second, position, ahead));
  }

  template <class Index>
  AXFOLD_DEVICE void expect(const Cursor& cursor, Index position) const {
    first.expect(cursor.first, position);
    second.expect(cursor.second, position);
  }

  [[nodiscard]] AXFOLD_DEVICE Cursor origin(int64 index) const {
    return {first.origin(index), second.origin(index)};
  }

  template <int kCount, class Index>
  [[nodiscard]] AXFOLD_DEVICE auto dense(const Cursor& cursor, Index index) const {
    return zip(first.template dense<kCount>(cursor.first, index),
               second.template dense<kCount>(cursor.second, index));
  }

 private:
  template <class A, class B, int kCount>
  AXFOLD_DEVICE static Vector<Element, kCount> zip(const Vector<A, kCount>& a,
                                                   const Vector<B, kCount>& b) {
    return vector_of<kCount>([&](int i) { return Element{a[i], b[i]}; });
  }
};

}  // namespace axfold::detail::gpu
