// What a reduction's options say of the slices that get a result, and the back end that follows.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "axfold/options.hpp"
#include "plan/layout.hpp"

namespace axfold::detail {

// With none of the four, each sequence is one slice.
struct Slicing {
  std::optional<View> offsets = std::nullopt;
  std::optional<Prefixes> prefixes = std::nullopt;
  std::optional<Windows> windows = std::nullopt;
  std::optional<Groups> groups = std::nullopt;

  template <class AnyOptions>
  static Slicing of(const AnyOptions& options) {
    return {options.offsets, options.prefixes, options.windows, options.groups};
  }

  [[nodiscard]] bool cuts_the_axis() const { return offsets || prefixes || windows || groups; }

  // Checks the options.
  [[nodiscard]] Layout layout_of(const View& input, const Axes& axes, bool keepdims) const;

  // The most elements of a slice, for choose_fold. Empty segments have rules of their own.
  [[nodiscard]] std::int64_t longest(std::int64_t length) const;

  // Throws unless each fold has a result for every slice.
  void check_folds(const Problem& problem, const Call& likely) const;

  // There is a result. The GPU compiles ahead for a call like `likely`.
  [[nodiscard]] std::unique_ptr<Backend> make_backend(const Problem& problem,
                                                      const Call& likely) const;

  // Gives the call the offsets or labels of a run, or else the plan's own.
  template <class AnyRunOptions>
  void bind(const AnyRunOptions& given, Call& call) const {
    if (given.offsets || offsets) call.offsets = address(given.offsets, offsets, "offsets");
    if (given.labels || groups)
      call.labels =
          address(given.labels, groups ? std::optional(groups->labels) : std::nullopt, "labels");
  }

  // A line for `explain`, or nothing.
  [[nodiscard]] std::string describe(const Problem& problem) const;

 private:
  static const std::byte* address(const std::optional<View>& given,
                                  const std::optional<View>& planned, std::string_view role);
};

}  // namespace axfold::detail
