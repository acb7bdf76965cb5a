#include <algorithm>

#include "axfold/detail/host/subtrees.hpp"
#include "base/fail.hpp"
#include "plan/layout.hpp"

namespace axfold::detail {
namespace {

// So that the bytes of all buffers together fit in 63 bits.
constexpr std::int64_t kMaxOutputs = std::int64_t{1} << 44;

}  // namespace

ChunkForm::ChunkForm(const Dims& chunk_shape, const Axes& reduced, std::string chunk_elements)
    : shape(chunk_shape), elements(std::move(chunk_elements)) {
  const auto is_reduced = reduced_axes(reduced, shape.size());
  for (int axis = 0; axis < shape.size(); ++axis) {
    const bool is_kept = !is_reduced[static_cast<std::size_t>(axis)];
    if (!is_kept) axes.push_back(axis);
    if (!is_kept && axes.size() == 1) continue;
    std::int64_t& product = is_kept ? outputs : row_length;
    if (shape[axis] < 0 || __builtin_mul_overflow(product, shape[axis], &product) ||
        outputs > kMaxOutputs) {
      fail(Error::Kind::value, "the chunk has shape ", shape, "; expected at most 2^44 outputs");
    }
  }
  if (axes.empty()) {
    fail(Error::Kind::value, "no axis of shape ", shape,
         " is reduced; expected one, for chunks to follow each other along");
  }
  shape[static_cast<int>(axes[0])] = 0;
}

Dims ChunkForm::result_shape(bool keepdims) const {
  Dims result;
  for (int axis = 0; axis < shape.size(); ++axis) {
    const bool is_kept = std::ranges::find(axes, axis) == axes.end();
    if (is_kept || keepdims) result.push_back(is_kept ? shape[axis] : 1);
  }
  return result;
}

std::string ChunkForm::describe() const {
  std::string lengths;
  for (int axis = 0; axis < shape.size(); ++axis) {
    lengths += text(axis > 0 ? ", " : "", axis == axes[0] ? "n" : text(shape[axis]));
  }
  return text(elements, " of shape (", lengths, ") over axes ", axes);
}

}  // namespace axfold::detail
