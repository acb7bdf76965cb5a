#include "chunks/shelf_pool.hpp"

#include <algorithm>

#include "axfold/reducer.hpp"
#include "gpu/runtime.hpp"

namespace axfold::detail {
namespace {

constexpr int64 kAlignment = kMaxStateBytes;
// Small shelves are allocated several at a time.
constexpr int64 kBlockBytes = 256 << 10;
constexpr int64 kMostInBlock = 32;

}  // namespace

ShelfPool::ShelfPool(int64 shelf_bytes, Place place)
    : pitch_(round_up(shelf_bytes, kAlignment)), place_(place) {}

std::shared_ptr<char> ShelfPool::take() {
  if (pitch_ == 0) return nullptr;
  std::unique_lock lock(mutex_);
  if (unused_.empty()) grow();
  char* const shelf = unused_.back();
  unused_.pop_back();
  lock.unlock();
  return {shelf, [pool = shared_from_this()](char* freed) {
            const std::scoped_lock turn(pool->mutex_);
            pool->unused_.push_back(freed);
          }};
}

void ShelfPool::grow() {
  const int64 count = std::clamp<int64>(kBlockBytes / pitch_, 1, kMostInBlock);
  // So that giving a shelf back cannot fail.
  unused_.reserve((blocks_.size() + 1) * static_cast<std::size_t>(count));
  auto room = static_cast<std::size_t>(count * pitch_ + kAlignment);
  void* data =
      blocks_.emplace_back(Dims{room}, DType::uint8, place_.device, place_.stream).mutable_data();
  // Shelves are copied whole, and compute-sanitizer would report their padding as uninitialised.
  if (place_.device != Device::cpu())
    gpu::fill_with_zeros(place_.device, data, room, place_.stream);
  std::align(kAlignment, 0, data, room);
  for (int64 i = 0; i < count; ++i) unused_.push_back(static_cast<char*>(data) + i * pitch_);
}

}  // namespace axfold::detail
