// A storer takes each finished result: put(output, result).
#pragma once

#include "axfold/detail/core/convert.hpp"
#include "axfold/detail/core/pair.hpp"
#include "axfold/detail/gpu/index_map.hpp"
#include "axfold/detail/gpu/memory.hpp"

namespace axfold::detail::gpu {

template <class T, int kRank, int kAlignment>
struct ArrayStorer {
  char* data;
  IndexMap<kRank> outputs;

  template <class Result>
  AXFOLD_DEVICE void put(int64 output, const Result& result) const {
    store<kAlignment>(data + outputs.offset(output), to_result<T>(result));
  }
};

// For a pair of results; nest it for more.
template <class First, class Second>
struct PairStorer {
  First first;
  Second second;

  template <class A, class B>
  AXFOLD_DEVICE void put(int64 output, const Pair<A, B>& results) const {
    first.put(output, results.first);
    second.put(output, results.second);
  }
};

}  // namespace axfold::detail::gpu
