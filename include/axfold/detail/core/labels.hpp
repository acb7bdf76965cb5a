// The group that a label names.
#pragma once

#include "axfold/detail/core/convert.hpp"

namespace axfold::detail {

// `groups` itself if it names none, as a negative one does.
template <class Label>
AXFOLD_INLINE uint32 group_of(const Label& label, int64 groups) {
  return static_cast<uint32>(lesser(convert<uint64>(label), static_cast<uint64>(groups)));
}

}  // namespace axfold::detail
