// A list that allocates only once it outgrows its own room.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <vector>

namespace axfold::detail {

// Elements are default-initialised, and destroyed only with the list.
template <class T, std::size_t kRoom>
class SmallVector {
 public:
  SmallVector() {}  // NOLINT(*-use-equals-default, *-member-init): braces would clear the room
  SmallVector(const SmallVector& other) { append(other); }
  SmallVector& operator=(const SmallVector&) = delete;

  // Returns the first of `count` new elements.
  T* extend(std::size_t count) {
    if (size_ + count > capacity_) spill(2 * (size_ + count));
    size_ += count;
    return end() - count;
  }

  void push_back(const T& element) { *extend(1) = element; }
  void truncate(std::size_t size) { size_ = size; }

  template <class Range>
  void append(const Range& elements) {
    // Quicker for a few than the memmove of std::copy.
    T* next = extend(elements.size());
    for (const T& element : elements) *next++ = element;
  }

  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] bool empty() const { return size_ == 0; }

  T& operator[](std::size_t index) { return data_[index]; }
  const T& operator[](std::size_t index) const { return data_[index]; }

  T* begin() { return data_; }
  T* end() { return data_ + size_; }
  [[nodiscard]] const T* begin() const { return data_; }
  [[nodiscard]] const T* end() const { return data_ + size_; }

 private:
  [[gnu::noinline]] void spill(std::size_t capacity) {
    std::vector<T> larger(capacity);
    std::move(begin(), end(), larger.begin());
    spilled_.swap(larger);
    data_ = spilled_.data();
    capacity_ = capacity;
  }

  std::array<T, kRoom> room_;
  std::vector<T> spilled_;
  T* data_ = room_.data();
  std::size_t size_ = 0;
  std::size_t capacity_ = kRoom;
};

}  // namespace axfold::detail
