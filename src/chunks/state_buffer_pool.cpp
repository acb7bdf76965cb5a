#include "chunks/state_buffer_pool.hpp"

#include <pthread.h>

#include <algorithm>
#include <mutex>

#include "axfold/reducer.hpp"
#include "gpu/driver/runtime.hpp"

namespace axfold::detail {
namespace {

constexpr int64 kAlignment = kMaxStateBytes;
// Small shelves are allocated several at a time.
constexpr int64 kBlockBytes = 256 << 10;
constexpr int64 kMostInBlock = 32;

// One for all pools, so that a fork can wait for it: copies of an accumulator share their pool, and
// a child may use one while another was busy. It is held only to change a pool's lists.
constinit std::mutex shelves_mutex;

[[gnu::constructor]] void hold_shelves_across_forks() {
  const auto unlock = [] { shelves_mutex.unlock(); };
  pthread_atfork([] { shelves_mutex.lock(); }, unlock, unlock);
}

}  // namespace

ShelfPool::ShelfPool(int64 shelf_bytes, Place place)
    : pitch_(round_up(shelf_bytes, kAlignment)), place_(place) {}

std::shared_ptr<char> ShelfPool::take() {
  if (pitch_ == 0) return nullptr;
  std::unique_lock lock(shelves_mutex);
  while (unused_.empty()) {
    lock.unlock();
    grow();
    lock.lock();
  }
  char* const shelf = unused_.back();
  unused_.pop_back();
  lock.unlock();
  return {shelf, [pool = shared_from_this()](char* freed) {
            const std::scoped_lock turn(shelves_mutex);
            pool->unused_.push_back(freed);
          }};
}

void ShelfPool::grow() {
  const int64 count = std::clamp<int64>(kBlockBytes / pitch_, 1, kMostInBlock);
  auto room = static_cast<std::size_t>(count * pitch_ + kAlignment);
  const Array block(Dims{room}, DType::uint8, place_.device, place_.stream);
  void* data = block.mutable_data();
  // Shelves are copied whole, and compute-sanitizer would report their padding as uninitialised.
  if (place_.device != Device::cpu())
    gpu::fill_with_zeros(place_.device, data, room, place_.stream);
  std::align(kAlignment, 0, data, room);
  const std::scoped_lock turn(shelves_mutex);
  // So that giving a shelf back cannot fail.
  unused_.reserve((blocks_.size() + 1) * static_cast<std::size_t>(count));
  blocks_.push_back(block);
  for (int64 i = 0; i < count; ++i) unused_.push_back(static_cast<char*>(data) + i * pitch_);
}

}  // namespace axfold::detail
