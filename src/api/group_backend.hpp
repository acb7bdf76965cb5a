// Groups, on any device: a stable sort by label, and then segments.
#pragma once

#include <memory>

#include "axfold/slices.hpp"
#include "plan/problem.hpp"

namespace axfold::detail {

// There is a group. The reduction has one reduced axis, and no segments.
std::unique_ptr<Backend> make_group_backend(const Problem& reduction, const Groups& groups,
                                            const Call& likely);

}  // namespace axfold::detail
