// What a reduction's options say of the slices that get a result, and the back end that follows.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "axfold/options.hpp"
#include "plan/layout.hpp"

namespace axfold::detail {

// With none of the three, each sequence is one slice.
struct Slicing {
  std::optional<View> offsets = std::nullopt;
  std::optional<Prefixes> prefixes = std::nullopt;
  std::optional<Windows> windows = std::nullopt;

  template <class AnyOptions>
  static Slicing of(const AnyOptions& options) {
    return {options.offsets, options.prefixes, options.windows};
  }

  [[nodiscard]] bool cuts_the_axis() const { return offsets || prefixes || windows; }

  // Checks the options.
  [[nodiscard]] Layout layout_of(const View& input, const Axes& axes, bool keepdims) const;

  // The most elements of a slice, for choose_fold. Empty segments have rules of their own.
  [[nodiscard]] std::int64_t longest(std::int64_t length) const;

  // Throws unless each fold has a result for every slice.
  void check_folds(const Problem& problem, const Call& likely) const;

  // There is a result. The GPU compiles ahead for a call like `likely`.
  [[nodiscard]] std::unique_ptr<Backend> make_backend(const Problem& problem,
                                                      const Call& likely) const;

  // A line for `explain`, or nothing.
  [[nodiscard]] std::string describe(const Problem& problem) const;
};

}  // namespace axfold::detail
