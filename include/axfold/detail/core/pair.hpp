// Nested pairs stand for tuples in code that cannot include <tuple>.
#pragma once

#include "axfold/detail/core/basics.hpp"

namespace axfold::detail {

template <class First, class Second>
struct Pair {
  First first;
  Second second;
};

}  // namespace axfold::detail
