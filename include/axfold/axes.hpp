#pragma once

#include <concepts>

#include "axfold/dims.hpp"

namespace axfold {

// The axes to reduce. Negative ones count from the end, their order does not matter, and an empty
// list reduces nothing.
class Axes {
 public:
  template <std::integral... Values>
  Axes(Values... axes)
      : list_(axes...) {}  // NOLINT(google-explicit-constructor): written as {0, 2}

  template <detail::IntegerRange Range>
  Axes(const Range& axes) : list_(axes) {}  // NOLINT(google-explicit-constructor)

  static Axes all() {
    Axes axes;
    axes.all_ = true;
    return axes;
  }

  [[nodiscard]] bool is_all() const { return all_; }
  [[nodiscard]] const Dims& list() const { return list_; }

 private:
  Dims list_;
  bool all_ = false;
};

}  // namespace axfold
