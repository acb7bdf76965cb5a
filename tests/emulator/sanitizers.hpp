// The sanitizers' hooks. Each is null in a process that runs without its sanitizer.
#pragma once

#include <cstddef>

// NOLINTBEGIN(bugprone-reserved-identifier)
extern "C" {
#pragma GCC visibility push(default)
[[gnu::weak]] void __asan_unpoison_memory_region(const volatile void* start, std::size_t bytes);
[[gnu::weak]] void __sanitizer_start_switch_fiber(void** fake_stack, const void* bottom,
                                                  std::size_t bytes);
[[gnu::weak]] void __sanitizer_finish_switch_fiber(void* fake_stack, const void** old_bottom,
                                                   std::size_t* old_bytes);
[[gnu::weak]] void __lsan_disable();
[[gnu::weak]] void __lsan_enable();
[[gnu::weak]] void __ubsan_handle_type_mismatch_v1_abort(void* data, void* address);
#pragma GCC visibility pop
}
// NOLINTEND(bugprone-reserved-identifier)

namespace axfold::emulator {

inline bool has_asan() { return __asan_unpoison_memory_region != nullptr; }
inline bool has_ubsan() { return __ubsan_handle_type_mismatch_v1_abort != nullptr; }

}  // namespace axfold::emulator
