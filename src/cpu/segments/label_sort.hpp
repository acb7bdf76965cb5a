#pragma once

#include <memory>

#include "plan/label_sort.hpp"

namespace axfold::detail::cpu {

// Its call must have a workspace, aligned to a cache line.
std::unique_ptr<Backend> make_backend(const LabelSort& sort);

}  // namespace axfold::detail::cpu
