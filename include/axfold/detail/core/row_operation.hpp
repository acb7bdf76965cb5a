#pragma once

#include "axfold/detail/core/basics.hpp"

namespace axfold {

enum class RowOperation : detail::uint8 { softmax, log_softmax, layer_norm, rms_norm };

}  // namespace axfold
