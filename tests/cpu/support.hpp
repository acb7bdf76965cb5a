// Settings, guarded memory and a plain fold for the CPU back end's tests.
#pragma once

#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <optional>
#include <string>
#include <vector>

#include "axfold/axfold.hpp"
#include "cpu/kernels/target.hpp"

namespace axfold::detail::cpu {

class ScopedVariable {
 public:
  ScopedVariable(const char* name, const std::string& value) : name_(name) {
    if (const char* old = std::getenv(name)) old_ = old;
    setenv(name, value.c_str(), 1);
  }
  ~ScopedVariable() { old_ ? setenv(name_, old_->c_str(), 1) : unsetenv(name_); }
  ScopedVariable(const ScopedVariable&) = delete;
  ScopedVariable& operator=(const ScopedVariable&) = delete;

 private:
  const char* name_;
  std::optional<std::string> old_;
};

// Zeroed pages between two that fault.
class GuardedPages {
 public:
  explicit GuardedPages(int64 bytes) : bytes_(round_up(bytes, page())) {
    void* mapped = mmap(nullptr, mapped_bytes(), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapped == MAP_FAILED) throw std::bad_alloc();
    begin_ = static_cast<std::byte*>(mapped) + page();
    protect(0, PROT_READ | PROT_WRITE);
  }
  ~GuardedPages() { munmap(begin_ - page(), mapped_bytes()); }
  GuardedPages(const GuardedPages&) = delete;
  GuardedPages& operator=(const GuardedPages&) = delete;

  [[nodiscard]] std::byte* begin() const { return begin_; }
  [[nodiscard]] std::byte* end() const { return begin_ + bytes_; }

  // From `offset`, a multiple of the page size, to the end.
  void protect(int64 offset, int access) const {
    ASSERT_EQ(mprotect(begin_ + offset, static_cast<std::size_t>(bytes_ - offset), access), 0);
  }

 private:
  static int64 page() { return sysconf(_SC_PAGESIZE); }
  [[nodiscard]] std::size_t mapped_bytes() const {
    return static_cast<std::size_t>(bytes_ + 2 * page());
  }

  int64 bytes_;
  std::byte* begin_;
};

// Runs a test once on each instruction set that the machine has, with up to 7 threads.
class OnEachTarget : public testing::TestWithParam<std::string> {
 protected:
  static auto& target() { return target_named(GetParam()); }

 private:
  ScopedVariable target_{"AXFOLD_CPU_TARGET", GetParam()};
  ScopedVariable threads_{"AXFOLD_NUM_THREADS", "7"};
  ScopedVariable streams_{"AXFOLD_TEST_STREAMS", "several"};
  ScopedVariable thread_elements_{"AXFOLD_TEST_THREAD_ELEMENTS", "131072"};
};

inline std::vector<std::string> target_names() {
  std::vector<std::string> names;
  for (const Target* target : supported_targets()) names.emplace_back(target->name);
  return names;
}

#define AXFOLD_TEST_ON_EACH_TARGET(Suite)                                 \
  INSTANTIATE_TEST_SUITE_P(Cpu, Suite, testing::ValuesIn(target_names()), \
                           [](const auto& test) { return test.param; })

// The bytes of the results, in row-major order, by the order's recursive definition.
std::vector<std::byte> plain_fold(const Request& request, const View& input,
                                  const Options& options);

}  // namespace axfold::detail::cpu
