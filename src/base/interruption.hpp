// Stops a long call on the CPU. Its loops pass checkpoints, which throw once it is interrupted.
#pragma once

#include <atomic>
#include <bit>
#include <chrono>
#include <cstdint>
#include <exception>
#include <thread>
#include <utility>

#include "base/float_environment.hpp"

namespace axfold::detail {

// What the threads of one call share.
class Interruption {
 public:
  static constexpr std::chrono::milliseconds kPeriod{100};

  // `poll` throws to interrupt. This thread alone calls it, once a period.
  explicit Interruption(void (*poll)()) : poll_(poll) {}

  // Makes one, or none, this thread's while it lives.
  class Scope {
   public:
    explicit Scope(Interruption* own) : outer_(std::exchange(current(), own)) {}
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope() { current() = outer_; }

   private:
    Interruption* outer_;
  };

  static Interruption*& current() {
    static constinit thread_local Interruption* own = nullptr;
    return own;
  }

  void poll_if_due() noexcept {
    if (std::this_thread::get_id() != owner_ || has_happened_) return;
    const auto now = Clock::now();
    if (due_ == Clock::time_point{}) due_ = now + kPeriod;
    if (now < due_) return;
    const unsigned flags = RangeFlags::read();  // the call needs them, and NumPy clears them
    try {
      const Scope none(nullptr);  // the poll may make calls of its own
      poll_();
    } catch (...) {
      reason_ = std::current_exception();
      has_happened_ = true;
    }
    RangeFlags::write(flags);
    due_ = Clock::now() + kPeriod;
  }

  // Throws what the poll has thrown, on any thread.
  [[gnu::noinline]] static void check() {
    Interruption* const own = current();
    if (own == nullptr) return;
    own->poll_if_due();
    if (own->has_happened_) std::rethrow_exception(own->reason_);
  }

 private:
  using Clock = std::chrono::steady_clock;

  void (*poll_)();
  std::thread::id owner_ = std::this_thread::get_id();
  Clock::time_point due_;
  std::exception_ptr reason_;
  std::atomic<bool> has_happened_ = false;
};

// `elements` is roughly the work since the last one. Most calls only subtract it.
inline void checkpoint(std::int64_t elements) {
  // The costliest expression takes a small part of a period over these.
  constexpr std::int64_t kElementsPerCheck = 1 << 16;
  static constinit thread_local std::int64_t left = kElementsPerCheck;
  left -= elements;
  if (left > 0) return;
  left = kElementsPerCheck;
  Interruption::check();
}

// How many of these positions to read before the next checkpoint: all, or a power of two.
inline std::int64_t stretch_of(std::int64_t positions, std::int64_t lanes) {
  constexpr std::int64_t kMaxElements = 1 << 22;
  if (positions * lanes <= kMaxElements) return positions;
  return kMaxElements >> std::bit_width(static_cast<std::uint64_t>(lanes - 1));
}

}  // namespace axfold::detail
