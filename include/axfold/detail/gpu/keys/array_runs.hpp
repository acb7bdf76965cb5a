// The search for runs, on keys of a built-in type in an array.
#pragma once

#include "axfold/detail/core/keys.hpp"
#include "axfold/detail/gpu/keys/runs.hpp"

namespace axfold::detail::gpu {

template <class T, int kAlignment>
struct ArrayKeys {
  using Key = T;

  const char* data;
  int64 stride;

  [[nodiscard]] AXFOLD_DEVICE T at(int64 position) const {
    return load_input<T, kAlignment>(data + position * stride);
  }
  AXFOLD_DEVICE static bool equal(const T& a, const T& b) { return !differ(a, b); }
};

struct RunArrays {
  int64* offsets;
  void* keys;

  template <class T>
  AXFOLD_DEVICE void start(int64 run, int64 position, const T& key) const {
    offsets[run] = position;
    static_cast<T*>(keys)[run] = key;
  }

  AXFOLD_DEVICE void end(int64 runs, int64 length) const { offsets[runs] = length; }
};

}  // namespace axfold::detail::gpu
