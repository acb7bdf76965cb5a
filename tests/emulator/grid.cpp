#include "grid.hpp"

#include <pthread.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <boost/context/detail/fcontext.hpp>
#include <csignal>
#include <cstdint>
#include <cstring>
#include <numeric>
#include <random>
#include <span>
#include <vector>

#include "axfold/detail/core/basics.hpp"
#include "base/float_environment.hpp"
#include "sanitizers.hpp"
#include "settings.hpp"

namespace axfold::emulator {
namespace {

// The layer under boost::context::fiber, which itself could not be left from a signal handler.
namespace context = boost::context::detail;
using detail::text;

constexpr unsigned kNarrowestWarp = 32;
constexpr unsigned kWidestWarp = 64;
constexpr unsigned kMaxFibers = kMaxBlockThreads * kMaxClusterBlocks;
constexpr std::size_t kStackBytes = 1 << 20;
constexpr std::size_t kGuardBytes = 1 << 20;

std::mt19937_64& random() {
  static std::mt19937_64 generator(seed());
  return generator;
}

// Any access just before or after the bytes faults.
std::span<std::byte> map_between_guards(std::size_t bytes) {
  void* start = mmap(nullptr, bytes + 2 * kGuardBytes, PROT_NONE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (start == MAP_FAILED) throw std::bad_alloc();
  std::byte* data = static_cast<std::byte*>(start) + kGuardBytes;
  if (mprotect(data, bytes, PROT_READ | PROT_WRITE) != 0) throw std::bad_alloc();
  return {data, bytes};
}

struct Fiber {
  context::fcontext_t resume = nullptr;
  std::span<std::byte> stack;
  unsigned index = 0;
};

struct Warp {
  unsigned arrived = 0;
  // Shuffles use the rows in turn: a lane may write its next value before others read its last.
  unsigned row = 0;
  std::array<std::array<unsigned, kWidestWarp>, 2> values{};
};

class Machine {
 public:
  static Machine& instance() {
    static auto* const machine = new Machine;
    return *machine;
  }

  std::string run(Launch launch) {
    // From here on, a cluster is a block with the threads of them all.
    block_threads_ = launch.threads;
    launch.threads *= launch.cluster_blocks;
    launch.blocks /= launch.cluster_blocks;
    const detail::DefaultFloatEnvironment float_environment;
    prepare(launch);
    const FaultHandlers handlers;
    // Stepping by a number coprime to the count visits each block once.
    std::uint64_t step = 1 + random()() % launch.blocks;
    while (std::gcd(step, std::uint64_t{launch.blocks}) != 1) ++step;
    std::uint64_t block = random()() % launch.blocks;
    for (unsigned done = 0; done < launch.blocks && fault_.empty(); ++done) {
      run_block(static_cast<unsigned>(block));
      block = (block + step) % launch.blocks;
    }
    if (!fault_.empty() && has_asan()) {
      for (const Fiber& fiber : std::span(fibers_).first(launch.threads)) {
        __asan_unpoison_memory_region(fiber.stack.data(), fiber.stack.size());
      }
    }
    return fault_;
  }

 private:
  // While it lives, a kernel's bad access ends its launch instead of the process.
  class FaultHandlers {
   public:
    FaultHandlers() {
      struct sigaction action{};
      action.sa_sigaction = [](int signal, siginfo_t* info, void*) {
        instance().on_signal(signal, static_cast<const std::byte*>(info->si_addr));
      };
      action.sa_flags = SA_SIGINFO | SA_NODEFER;
      for (std::size_t i = 0; i < kSignals.size(); ++i) sigaction(kSignals[i], &action, &saved_[i]);
    }
    ~FaultHandlers() {
      for (std::size_t i = 0; i < kSignals.size(); ++i) sigaction(kSignals[i], &saved_[i], nullptr);
    }
    FaultHandlers(const FaultHandlers&) = delete;
    FaultHandlers& operator=(const FaultHandlers&) = delete;

   private:
    static constexpr std::array kSignals{SIGSEGV, SIGILL, SIGTRAP};
    std::array<struct sigaction, kSignals.size()> saved_{};
  };

  void prepare(const Launch& launch) {
    launch_ = launch;
    host_thread_ = pthread_self();
    fault_.clear();
    for (unsigned index = 0; index < launch.threads; ++index) {
      Fiber& fiber = fibers_[index];
      if (!fiber.stack.empty()) continue;
      // Uneven lengths spread the stacks' tops over the cache's sets.
      fiber.stack = map_between_guards(kStackBytes).first(kStackBytes - index % 64 * 832UL);
      fiber.index = index;
    }
    warp_order_.resize(detail::ceil_div(launch.threads, width_));
    std::iota(warp_order_.begin(), warp_order_.end(), 0U);
    enter_block(0);

    Interface& kernel = *launch.kernel;
    kernel.in_block_of_cluster = [](void* shared, unsigned block) -> void* {
      Machine& self = instance();
      if (block >= self.launch_.cluster_blocks)
        self.abandon(text("reached block ", block, " of its cluster"));
      return self.shared_of(block).data() + (static_cast<std::byte*>(shared) - self.shared_.data());
    };
    kernel.meet_block = [](bool vote) { return instance().meet_block(vote); };
    kernel.shuffle_xor = [](unsigned value, unsigned mask) {
      return instance().shuffle_xor(value, mask);
    };
    kernel.ballot = [](bool vote) { return instance().ballot(vote); };
    kernel.threads = {block_threads_};
    kernel.blocks = {launch.blocks * launch.cluster_blocks};
  }

  [[nodiscard]] std::span<std::byte> shared_of(unsigned rank) const {
    return shared_pages_[rank].last(detail::round_up(launch_.shared_bytes, 16U));
  }

  // Of the current cluster.
  void enter_block(unsigned rank) {
    shared_ = shared_of(rank);
    launch_.kernel->set_shared_memory(shared_.data());
    launch_.kernel->block = {cluster_ * launch_.cluster_blocks + rank};
  }

  void run_block(unsigned block) {
    cluster_ = block;
    enter_block(0);
    // The pages fence the end of shared memory only to 16 bytes, and its start not at all.
    constexpr std::size_t kMargin = 256;
    const std::span all_pages = std::span(shared_pages_).first(launch_.cluster_blocks);
    const std::size_t watched = kMargin + shared_.size();
    const auto margins = [&] {
      std::string all;
      for (const std::span<std::byte> pages : all_pages) {
        const auto* bytes = reinterpret_cast<const char*>(pages.last(watched).data());
        all.append(bytes, kMargin).append(bytes + kMargin + launch_.shared_bytes, bytes + watched);
      }
      return all;
    };
    for (const std::span<std::byte> pages : all_pages)
      fill_with_garbage(pages.last(watched).data(), watched);
    const std::string untouched = margins();

    for (Fiber& fiber : std::span(fibers_).first(launch_.threads)) {
      fiber.resume = context::make_fcontext(fiber.stack.data() + fiber.stack.size(),
                                            fiber.stack.size(), start_thread);
    }
    for (const unsigned warp : warp_order_) warps_[warp].arrived = 0;
    unfinished_ = launch_.threads;
    ready_count_ = 0;
    release_block();
    yield();

    if (!fault_.empty()) return;
    if (unfinished_ > 0) {
      fault_ = text("deadlock in block ", block, ": ", at_barrier_,
                    " threads wait at a barrier and ", unfinished_ - at_barrier_, " in a shuffle");
    } else if (margins() != untouched) {
      fault_ = text("block ", block, " wrote outside its ", launch_.shared_bytes,
                    " bytes of shared memory");
    }
  }

  static void start_thread(context::transfer_t from) {
    Machine& self = instance();
    self.arrive(from);
    self.launch_.kernel->run_thread(self.launch_.arguments);
    self.finish_thread();
  }

  // As on the hardware, a barrier does not wait for threads that have returned.
  void finish_thread() {
    current_ = nullptr;
    if (--unfinished_ == at_barrier_ && at_barrier_ > 0) release_block();
    yield();
  }

  bool meet_block(bool vote) {
    any_vote_ |= vote;
    if (++at_barrier_ == unfinished_) release_block();
    yield();
    return last_votes_;
  }

  unsigned shuffle_xor(unsigned value, unsigned lane_mask) {
    const unsigned thread = current_->index;
    if (lane_mask >= width_ || (thread ^ lane_mask) >= launch_.threads) {
      abandon(text("shuffled with a lane that does not exist, by the mask ", lane_mask));
    }
    return meet_warp(value)[(thread % width_) ^ lane_mask];
  }

  unsigned long ballot(bool vote) {
    const std::span<const unsigned> votes = meet_warp(vote ? 1 : 0);
    unsigned long bits = 0;
    for (unsigned lane = 0; lane < width_; ++lane) bits |= std::uint64_t{votes[lane]} << lane;
    return bits;
  }

  // Every lane's value, once all have given theirs.
  std::span<const unsigned> meet_warp(unsigned value) {
    const unsigned number = current_->index / width_;
    Warp& warp = warps_[number];
    auto& values = warp.values[warp.row];
    values[current_->index % width_] = value;
    if (++warp.arrived == std::min(width_, launch_.threads - number * width_)) {
      warp.arrived = 0;
      warp.row ^= 1;
      release_warp(number);
    }
    yield();
    return values;
  }

  void release_block() {
    at_barrier_ = 0;
    last_votes_ = std::exchange(any_vote_, false);
    std::ranges::shuffle(warp_order_, random());
    for (const unsigned warp : warp_order_) release_warp(warp);
  }

  void release_warp(unsigned warp) {
    const auto scramble = static_cast<unsigned>(random()() % width_);
    for (unsigned lane = 0; lane < width_; ++lane) {
      const unsigned thread = warp * width_ + (lane ^ scramble);
      if (thread >= launch_.threads) continue;
      Fiber* fiber = &fibers_[thread];
      if (fiber == current_ || fiber->resume != nullptr) ready_[ready_count_++] = fiber;
    }
  }

  // Goes to the thread released last, or to the host if none can run.
  void yield() {
    Fiber& next = ready_count_ > 0 ? *ready_[--ready_count_] : host_;
    if (&next == current_) return;
    Fiber* const from = std::exchange(current_, &next);
    launch_.kernel->thread = {next.index % block_threads_};
    if (launch_.cluster_blocks > 1) enter_block(next.index / block_threads_);
    if (has_asan()) {
      __sanitizer_start_switch_fiber(from == &host_ ? &host_fake_stack_ : nullptr,
                                     next.stack.data(), next.stack.size());
    }
    arrive(context::jump_fcontext(std::exchange(next.resume, nullptr), from));
  }

  // The other half of a switch. A thread that has returned comes as null, and is never resumed.
  void arrive(context::transfer_t transfer) {
    auto* from = static_cast<Fiber*>(transfer.data);
    if (from != nullptr) from->resume = transfer.fctx;
    if (has_asan()) {
      const void* bottom = nullptr;
      std::size_t bytes = 0;
      __sanitizer_finish_switch_fiber(current_ == &host_ ? host_fake_stack_ : nullptr, &bottom,
                                      &bytes);
      if (from == &host_) host_.stack = {static_cast<std::byte*>(const_cast<void*>(bottom)), bytes};
    }
  }

  // Never returns, so it takes the string over rather than leave it to the caller's destructor.
  void abandon(std::string what) {
    fault_ = std::string(std::move(what));
    fault_.insert(0, text("thread ", current_->index, " of block ", launch_.kernel->block.x, ' '));
    ready_count_ = 0;
    yield();
  }

  void on_signal(int signal, const std::byte* address) {
    if (pthread_equal(pthread_self(), host_thread_) == 0 || current_ == &host_) {
      std::signal(signal, SIG_DFL);  // Not the kernel's fault: let it happen again.
    } else if (signal != SIGSEGV) {
      abandon("trapped on a misaligned access or other undefined behaviour");
    } else if (const std::ptrdiff_t offset = address - shared_.data();
               std::cmp_less(std::abs(offset), kGuardBytes)) {
      abandon(text("reached byte ", offset, " of ", launch_.shared_bytes, " of shared memory"));
    } else {
      abandon(text("reached the unmapped address ", static_cast<const void*>(address)));
    }
  }

  const unsigned width_ = warp_size();
  const std::array<std::span<std::byte>, kMaxClusterBlocks> shared_pages_ = [] {
    std::array<std::span<std::byte>, kMaxClusterBlocks> pages;
    for (auto& of_block : pages) of_block = map_between_guards(256 << 10);
    return pages;
  }();
  unsigned block_threads_ = 1;
  unsigned cluster_ = 0;
  std::span<std::byte> shared_;
  Launch launch_{};
  std::string fault_;

  pthread_t host_thread_{};
  Fiber host_;
  void* host_fake_stack_ = nullptr;
  Fiber* current_ = &host_;
  std::array<Fiber, kMaxFibers> fibers_;
  std::array<Fiber*, kMaxFibers> ready_{};
  unsigned ready_count_ = 0;
  unsigned unfinished_ = 0;

  std::array<Warp, kMaxFibers / kNarrowestWarp> warps_;
  std::vector<unsigned> warp_order_;
  unsigned at_barrier_ = 0;
  bool any_vote_ = false;
  bool last_votes_ = false;
};

}  // namespace

std::string run_grid(const Launch& launch) { return Machine::instance().run(launch); }

void fill_with_garbage(void* data, std::size_t bytes) {
  constexpr std::size_t kPiece = 4096;
  static const auto garbage = [] {
    std::array<unsigned char, 2 * kPiece> table{};
    for (unsigned char& byte : table) byte = static_cast<unsigned char>(1 + random()() % 255);
    return table;
  }();
  for (std::size_t done = 0; done < bytes; done += kPiece) {
    std::memcpy(static_cast<std::byte*>(data) + done, &garbage[random()() % kPiece],
                std::min(kPiece, bytes - done));
  }
}

}  // namespace axfold::emulator
