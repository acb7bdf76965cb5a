#include "chunks/state_buffer_pool.hpp"

#include <pthread.h>

#include <algorithm>
#include <mutex>

#include "axfold/reducer.hpp"
#include "gpu/driver/runtime.hpp"

namespace axfold::detail {
namespace {

// Small buffers are allocated several at a time: as many as there are already.
constexpr int64 kBlockBytes = 256 << 10;
constexpr int64 kMaxInBlock = 32;

// One for all pools, so that a fork can wait for it: copies of an accumulator share their pool, and
// a child may use one while another was busy. It is held only to change a pool's lists.
constinit std::mutex buffers_mutex;

[[gnu::constructor]] void hold_buffers_across_forks() {
  const auto unlock = [] { buffers_mutex.unlock(); };
  pthread_atfork([] { buffers_mutex.lock(); }, unlock, unlock);
}

}  // namespace

StateBufferPool::StateBufferPool(int64 buffer_bytes, Place place)
    : pitch_(round_up<int64>(buffer_bytes, 16)), place_(place) {}

std::shared_ptr<char> StateBufferPool::take() {
  if (pitch_ == 0) return nullptr;
  std::unique_lock lock(buffers_mutex);
  while (unused_.empty()) {
    lock.unlock();
    grow();
    lock.lock();
  }
  char* const buffer = unused_.back();
  unused_.pop_back();
  lock.unlock();
  return {buffer, [pool = shared_from_this()](char* freed) {
            const std::scoped_lock turn(buffers_mutex);
            pool->unused_.push_back(freed);
          }};
}

int64 StateBufferPool::bytes() const {
  const std::scoped_lock turn(buffers_mutex);
  return buffers_ * pitch_;
}

void StateBufferPool::grow() {
  const int64 count =
      std::clamp<int64>(std::min(bytes(), kBlockBytes) / pitch_, pitch_ < 256 ? 4 : 1, kMaxInBlock);
  // A state's alignment divides its size.
  const auto alignment = std::min(static_cast<std::size_t>(pitch_ & -pitch_), kMaxStateBytes);
  std::size_t room = static_cast<std::size_t>(count * pitch_) + alignment;
  const Array block(Dims{room}, DType::uint8, place_.device, place_.stream);
  void* data = block.mutable_data();
  // Buffers are copied whole, and compute-sanitizer would report their padding as uninitialised.
  if (place_.device != Device::cpu())
    gpu::fill_with_zeros(place_.device, data, room, place_.stream);
  std::align(alignment, 0, data, room);
  const std::scoped_lock turn(buffers_mutex);
  // So that giving a buffer back cannot fail.
  unused_.reserve(static_cast<std::size_t>(buffers_ + count));
  blocks_.push_back(block);
  buffers_ += count;
  for (int64 i = 0; i < count; ++i) unused_.push_back(static_cast<char*>(data) + i * pitch_);
}

}  // namespace axfold::detail
