// Test arrays in any layout, with a known byte in every gap.
#pragma once

#include <cstddef>
#include <cstdint>
#include <ostream>
#include <vector>

#include "axfold/array.hpp"
#include "support/numbers.hpp"

namespace axfold {

std::ostream& operator<<(std::ostream& out, const Dims& dims);
std::ostream& operator<<(std::ostream& out, DType dtype);

namespace test {

struct Layout {
  Dims shape;
  Dims strides = {};        // in elements; none for row-major
  int misalignment = 0;     // bytes from an aligned address to the lowest element
  int element_padding = 0;  // bytes after each element, as in packed records
  int outer_padding = 0;    // bytes added to the longest stride
};

std::ostream& operator<<(std::ostream& out, const Layout& layout);

// The byte offset of each element, in row-major order.
std::vector<std::int64_t> offsets_of(const Dims& shape, const Dims& byte_strides);

// The same view with the whole shape, and each of its elements in row-major order.
std::vector<Number> broadcast_numbers(const View& view, const Dims& shape);

// Positions `first` up to `end` of an axis, counted from the last, unless the view broadcasts
// there.
View sliced(const View& view, int from_end, std::int64_t first, std::int64_t end);

View flipped(const View& view, int from_end);

class Tensor {
 public:
  // Gaps read as NaN, -1 or true, and memory ends with the last element, for sanitizers to guard.
  static Tensor input(DType dtype, const Layout& layout);
  // With spare bytes on both sides, to show stray writes.
  static Tensor output(DType dtype, const Layout& layout);

  [[nodiscard]] View view();
  [[nodiscard]] const std::vector<std::byte>& bytes() const { return bytes_; }
  // The address of each element, in row-major order.
  [[nodiscard]] std::vector<std::byte*> elements();

  // A copy with the same gaps and misalignment.
  [[nodiscard]] Array copy_to(Device device) const;
  // Takes every byte back from such a copy.
  void copy_from(const View& copy);

 private:
  Tensor(DType dtype, const Layout& layout, std::byte filler, std::int64_t margin);

  DType dtype_;
  Dims shape_;
  Dims byte_strides_;
  std::int64_t origin_;
  std::vector<std::byte> bytes_;
};

}  // namespace test
}  // namespace axfold
