// The CPU's ceiling: threads that move bytes and compute nothing.
#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <barrier>
#include <cstdint>
#include <functional>
#include <memory>
#include <thread>
#include <utility>
#include <vector>

namespace {

#if defined(__AVX512F__)
constexpr std::int64_t kVectorBytes = 64;
#elif defined(__AVX2__)
constexpr std::int64_t kVectorBytes = 32;
#else
constexpr std::int64_t kVectorBytes = 16;
#endif
using Vector [[gnu::vector_size(kVectorBytes)]] = std::uint64_t;

// A step reads this many vectors, then writes its share of the output.
constexpr std::int64_t kStepReads = 4096 / kVectorBytes;
// A thread takes this many steps at a time.
constexpr std::int64_t kChunkSteps = 512;

// Linux often wakes a thread on its waker's processor, which would lower the ceiling.
void keep_off_this_processor(std::vector<std::jthread>& threads) {
  cpu_set_t others;
  sched_getaffinity(0, sizeof(others), &others);
  CPU_CLR(sched_getcpu(), &others);
  for (std::jthread& thread : threads)
    pthread_setaffinity_np(thread.native_handle(), sizeof(others), &others);
}

// Threads that outlive a job, and sleep between jobs.
class Team {
 public:
  explicit Team(int size) : gate_(size) {
    for (int i = 1; i < size; ++i) {
      helpers_.emplace_back([this] {
        for (gate_.arrive_and_wait(); job_; gate_.arrive_and_wait()) {
          job_();
          gate_.arrive_and_wait();
        }
      });
    }
  }
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;
  ~Team() {
    job_ = nullptr;
    gate_.arrive_and_wait();
  }

  [[nodiscard]] int size() const { return static_cast<int>(helpers_.size()) + 1; }

  void run_on_all(std::function<void()> job) {
    job_ = std::move(job);
    if (const int processor = sched_getcpu(); std::exchange(callers_, processor) != processor)
      keep_off_this_processor(helpers_);
    gate_.arrive_and_wait();
    job_();
    gate_.arrive_and_wait();
  }

 private:
  int callers_ = -1;  // processor
  std::barrier<> gate_;
  std::function<void()> job_;
  std::vector<std::jthread> helpers_;
};

// Reads the chunk as `Streams` equal parts side by side, since a core fetches further ahead so.
template <int Streams>
void move_chunk(const Vector* source, Vector* target, std::int64_t steps,
                std::int64_t step_writes) {
  constexpr int kChains = 8;
  constexpr int kRun = kChains / Streams;
  const std::int64_t part = steps * kStepReads / Streams;
  std::array<Vector, kChains> mixed{};
  for (std::int64_t step = 0; step < steps; ++step) {
    for (std::int64_t i = 0; i < kStepReads / kChains; ++i, source += kRun) {
#pragma GCC unroll 8
      for (int chain = 0; chain < kChains; ++chain) {
        mixed[chain] ^= source[chain / kRun * part + chain % kRun];
      }
    }
    target = std::fill_n(target, step_writes, Vector{mixed[0]});
  }
  Vector all{};
  for (const Vector& chain : mixed) all ^= chain;
  [[maybe_unused]] const volatile Vector keeps_the_loads = all;
}

}  // namespace

// Moves about the bytes asked for, in 1, 2, 4 or 8 streams a thread, and returns how many it
// moved. Both addresses are aligned to 64 bytes.
extern "C" std::int64_t move_bytes(const void* source, std::int64_t read_bytes, void* target,
                                   std::int64_t written_bytes, int streams, int threads) {
  const std::int64_t steps = read_bytes / kVectorBytes / kStepReads;
  if (steps == 0) return 0;
  const std::int64_t step_writes = written_bytes / kVectorBytes / steps;
  const auto move = streams == 1   ? move_chunk<1>
                    : streams == 2 ? move_chunk<2>
                    : streams == 4 ? move_chunk<4>
                                   : move_chunk<8>;
  const std::int64_t chunk = std::min(kChunkSteps, (steps + threads - 1) / threads);
  std::atomic<std::int64_t> next = 0;
  const auto work = [&] {
    for (std::int64_t at = next.fetch_add(chunk); at < steps; at = next.fetch_add(chunk)) {
      move(static_cast<const Vector*>(source) + at * kStepReads,
           static_cast<Vector*>(target) + at * step_writes, std::min(chunk, steps - at),
           step_writes);
    }
  };

  if (threads == 1) {
    work();
  } else {
    static std::unique_ptr<Team> team;
    if (!team || team->size() != threads) team = std::make_unique<Team>(threads);
    team->run_on_all(work);
  }
  return steps * (kStepReads + step_writes) * kVectorBytes;
}
