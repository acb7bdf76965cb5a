// What the host tells a loader or storer about an array's layout.
#pragma once

#include "axfold/detail/core/basics.hpp"

namespace axfold::detail::gpu {

// Where the elements of one vector lie, along the direction that the kernel takes vectors in.
enum class Access {
  adjacent,  // side by side
  repeated,  // all at one address
  two_runs,  // evenly spaced, but for at most one jump
  strided,   // anywhere
};

struct Placement {
  int kept_rank;
  int reduced_rank;
  Access access;
  int alignment;  // of each vector if adjacent, else of each element; at most 16
};

}  // namespace axfold::detail::gpu
