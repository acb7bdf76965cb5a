// Programs as a kernel's source. Only the names of operations and types, and numbers, reach it.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "plan/program.hpp"

namespace axfold::detail {

// {a, b, c} gives open(open(a, b), c), with `open` and `close` around each pair.
std::string nest(std::span<const std::string> parts, std::string_view open, char close);

// Part `number` of the `count` that are nested as Pairs in `whole`.
std::string field_of(std::string_view whole, std::size_t number, std::size_t count);

// The C++ type of a value in registers.
std::string_view computed_name_of(DType dtype);

// The body of a function that returns the program's results as nested Pairs. Its parameters are
// `x`, the nested elements of inputs of these types, or for a join `left` and `right`. `scalars`
// names the array of slots.
std::string body_source(const Program& program, std::span<const DType> inputs,
                        std::string_view scalars);

}  // namespace axfold::detail
