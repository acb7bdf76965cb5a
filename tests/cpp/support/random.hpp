// Seeded numbers that are the same with every compiler and standard library, as golden hashes need.
#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <iterator>
#include <utility>
#include <vector>

namespace axfold::test {

// SplitMix64.
class Random {
 public:
  explicit Random(std::uint64_t seed) : state_(seed) {}

  std::uint64_t bits() {
    std::uint64_t z = state_ += 0x9E3779B97F4A7C15U;
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9U;
    z = (z ^ z >> 27) * 0x94D049BB133111EBU;
    return z ^ z >> 31;
  }

  std::int64_t below(std::int64_t limit) {
    return static_cast<std::int64_t>(bits() % static_cast<std::uint64_t>(limit));
  }
  // Both ends included.
  int between(int lowest, int highest) {
    return lowest + static_cast<int>(below(highest - lowest + 1));
  }
  bool one_in(std::int64_t chances) { return below(chances) == 0; }
  // From 0 to just under 1.
  double fraction() { return static_cast<double>(bits() >> 11) * 0x1p-53; }

  template <class Range>
  auto pick(const Range& choices) {
    return std::begin(choices)[below(std::ssize(choices))];
  }
  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[below(std::ssize(choices))];
  }

  template <class T>
  void shuffle(std::vector<T>& items) {
    for (std::size_t left = items.size(); left > 1; --left) {
      std::swap(items[left - 1], items[bits() % left]);
    }
  }

 private:
  std::uint64_t state_;
};

}  // namespace axfold::test
