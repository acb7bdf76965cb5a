// Reads segments whose positions are listed.
#pragma once

#include "axfold/detail/gpu/memory.hpp"

namespace axfold::detail::gpu {

template <class Inner>
struct ListedLoader {
  using Element = typename Inner::Element;
  using Cursor = typename Inner::Cursor;

  Inner inner;
  const char* positions;  // of int32

  [[nodiscard]] AXFOLD_DEVICE Cursor sequence(int64 output) const { return inner.sequence(output); }

  template <class Index>
  [[nodiscard]] AXFOLD_DEVICE Element one(const Cursor& cursor, Index place) const {
    return inner.one(cursor, load_input<int32, 4>(positions + int64{place} * 4));
  }

  template <int kCount, class Index>
  [[nodiscard]] AXFOLD_DEVICE Vector<Element, kCount> along(const Cursor& cursor,
                                                            Index place) const {
    // Or each load of the next vector would wait for two trips to memory. A lane has a sector.
    expect_load(positions + int64{place} * 4 + (kCount + 7) / 8 * 32 + thread_index() % 2 * 32);
    return vector_of<kCount>([&](int i) { return one(cursor, place + i); });
  }
};

}  // namespace axfold::detail::gpu
