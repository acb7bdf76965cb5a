#pragma once

#include <array>
#include <concepts>
#include <cstdint>
#include <iterator>

#include "axfold/detail/host/export.hpp"

namespace axfold {

inline constexpr int kMaxRank = 32;

namespace detail {

[[noreturn]] AXFOLD_API void throw_rank_too_high();

template <class T>
concept WholeNumber = std::integral<T> && !std::same_as<T, bool> && !std::same_as<T, char>;

template <class Range>
concept IntegerRange = requires(const Range& range) {
  requires WholeNumber<std::iter_value_t<decltype(std::begin(range))>>;
};

}  // namespace detail

// Up to kMaxRank integers, held without allocating: a shape, strides or a list of axes.
class Dims {
 public:
  template <detail::WholeNumber... Values>
  Dims(Values... values) {  // NOLINT(google-explicit-constructor): written as {2, 3}
    (push_back(static_cast<std::int64_t>(values)), ...);
  }

  template <detail::IntegerRange Range>
  Dims(const Range& values) {  // NOLINT(google-explicit-constructor): a vector is a shape
    for (const auto value : values) push_back(static_cast<std::int64_t>(value));
  }

  // Only the values in use are set and copied: doing so for all would show in a small call.
  Dims(const Dims& other) noexcept { *this = other; }
  Dims& operator=(const Dims& other) noexcept {
    size_ = other.size_;
    for (int i = 0; i < size_; ++i) (*this)[i] = other[i];
    return *this;
  }
  ~Dims() = default;

  void push_back(std::int64_t value) {
    if (size_ == kMaxRank) detail::throw_rank_too_high();
    (*this)[size_++] = value;
  }

  [[nodiscard]] int size() const { return size_; }
  [[nodiscard]] bool empty() const { return size_ == 0; }

  std::int64_t& operator[](int index) { return begin()[index]; }
  std::int64_t operator[](int index) const { return begin()[index]; }

  std::int64_t* begin() { return values_.data(); }
  std::int64_t* end() { return begin() + size_; }
  [[nodiscard]] const std::int64_t* begin() const { return values_.data(); }
  [[nodiscard]] const std::int64_t* end() const { return begin() + size_; }

  friend bool operator==(const Dims& a, const Dims& b) {
    bool equal = a.size() == b.size();
    for (int i = 0; equal && i < a.size(); ++i) equal = a[i] == b[i];
    return equal;
  }

 private:
  std::array<std::int64_t, kMaxRank> values_;
  int size_ = 0;
};

}  // namespace axfold
