#pragma once

#include "axfold/gpu/tuning.hpp"

namespace axfold::detail::gpu {

// Applies AXFOLD_GPU_TUNING, a list such as "threads=128,row_loads=4". Throws if it is malformed.
Tuning with_overrides(Tuning tuning);

}  // namespace axfold::detail::gpu
