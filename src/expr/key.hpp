// Keys for a cache of plans.
#pragma once

#include <span>
#include <string>

#include "axfold/expr.hpp"
#include "axfold/expr_reduce.hpp"

namespace axfold::detail {

// Appends bytes that hold the structure, types, layouts and device, but no address and no scalar's
// value. A plan made for some operands runs on any with the same key.
void append_key(std::span<const Expr> operands, std::string& key);
void append_key(const Join& join, std::string& key);

}  // namespace axfold::detail
