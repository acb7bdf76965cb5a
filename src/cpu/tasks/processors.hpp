// How many threads the process may keep busy.
#pragma once

#include <pthread.h>

#include <filesystem>
#include <optional>

namespace axfold::detail::cpu {

// AXFOLD_NUM_THREADS, if it is set. Throws if it is no fit count.
std::optional<int> requested_threads();

// The same for AXFOLD_TEST_THREAD_ELEMENTS.
std::optional<int> requested_thread_elements();

// What the calling thread's affinity and the process's CPU quota allow. Where OpenMP has bound the
// thread, all of its places count.
int usable_processors();

// Lets a thread that this one has started run on all of those.
void undo_openmp_binding(pthread_t started);

// Linux often wakes a thread on its waker's processor, above all in a virtual machine, and leaves
// both there for milliseconds. The first takes this processor from a thread's affinity, if that has
// others, and returns it. The thread then gives it to the second.
struct ForbiddenProcessor {
  int number;
  int others;  // if the thread then has another count, the program has set its affinity since
};
std::optional<ForbiddenProcessor> forbid_this_processor(pthread_t thread);
void allow_processor(std::optional<ForbiddenProcessor> forbidden);

// The tightest CPU quota of this process's control groups (version 1 or 2) and their ancestors, in
// processors, rounded up. `root` stands for "/".
std::optional<int> quota_in_processors(const std::filesystem::path& root);

}  // namespace axfold::detail::cpu
