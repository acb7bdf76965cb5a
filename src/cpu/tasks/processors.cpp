#include "cpu/tasks/processors.hpp"

#include <dlfcn.h>
#include <sched.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <charconv>
#include <cstdlib>
#include <fstream>
#include <limits>
#include <sstream>
#include <thread>
#include <vector>

#include "base/environment.hpp"
#include "base/fail.hpp"

namespace axfold::detail::cpu {
namespace {

namespace fs = std::filesystem;

constexpr int kMaxThreads = 4096;

// 0 for anything but a whole number, such as "max".
std::int64_t parse_number(std::string_view word) {
  std::int64_t number = 0;
  const char* end = word.data() + word.size();
  const auto parsed = std::from_chars(word.data(), end, number);
  return parsed.ec == std::errc() && parsed.ptr == end ? number : 0;
}

std::optional<int> count_in(const char* variable, int most) {
  const std::string setting = environment(variable);
  if (setting.empty()) return std::nullopt;
  const std::int64_t count = parse_number(setting);
  if (count < 1 || count > most) {
    fail(Error::Kind::value, variable, " is \"", setting, "\"; expected 1 to ", most);
  }
  return static_cast<int>(count);
}

bool lists_cpu(const std::string& names) {
  return text(',', names, ',').find(",cpu,") != std::string::npos;
}

std::optional<int> quota_of_group(const fs::path& group, bool version2) {
  std::string quota;
  std::string period;
  if (version2) {
    std::ifstream(group / "cpu.max") >> quota >> period;
  } else {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  const std::int64_t allowed = parse_number(quota);
  const std::int64_t every = parse_number(period);
  if (allowed <= 0 || every <= 0) return std::nullopt;
  return static_cast<int>(std::min<std::int64_t>((allowed - 1) / every + 1, kMaxThreads));
}

// Lines read "id:controllers:path"; version 2 lists no controllers.
fs::path own_group(const fs::path& root, bool version2) {
  std::ifstream groups(root / "proc/self/cgroup");
  std::string id;
  std::string controllers;
  std::string path;
  while (std::getline(groups, id, ':') && std::getline(groups, controllers, ':') &&
         std::getline(groups, path)) {
    if (version2 ? controllers.empty() : lists_cpu(controllers)) return path;
  }
  return "/";
}

// A set of processors. The kernel's limit is 8192.
class Processors {
 public:
  // Empty if the system will not say.
  static Processors of(pthread_t thread) {
    Processors own;
    pthread_getaffinity_np(thread, sizeof(sets_), own.sets_.data());
    return own;
  }

  void add(int processor) {
    CPU_SET_S(static_cast<std::size_t>(processor), sizeof(sets_), sets_.data());
  }
  void remove(int processor) {
    CPU_CLR_S(static_cast<std::size_t>(processor), sizeof(sets_), sets_.data());
  }
  void bind(pthread_t thread) const { pthread_setaffinity_np(thread, sizeof(sets_), sets_.data()); }
  [[nodiscard]] int count() const { return CPU_COUNT_S(sizeof(sets_), sets_.data()); }

  bool operator==(const Processors& other) const {
    return CPU_EQUAL_S(sizeof(sets_), sets_.data(), other.sets_.data());
  }

 private:
  std::array<cpu_set_t, 8> sets_{};
};

// Python's packages each bring a copy, whose symbols need not be global.
std::vector<std::string> loaded_gnu_openmp_runtimes() {
  std::vector<std::string> paths;
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    if (line.find("/libgomp") != std::string::npos) paths.push_back(line.substr(line.find('/')));
  }
  paths.erase(std::ranges::unique(paths).begin(), paths.end());
  return paths;
}

// When asked to bind threads, GNU's OpenMP binds the one that loads it to the first of its places,
// and later threads inherit that. The places are all that the process was allowed until then.
Processors before_openmp_binding(const Processors& own) {
  Processors widest = own;
  for (const std::string& path : loaded_gnu_openmp_runtimes()) {
    void* const runtime = dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD);
    if (runtime == nullptr) continue;
    const auto places = reinterpret_cast<int (*)()>(dlsym(runtime, "omp_get_num_places"));
    const auto size = reinterpret_cast<int (*)(int)>(dlsym(runtime, "omp_get_place_num_procs"));
    const auto list =
        reinterpret_cast<void (*)(int, int*)>(dlsym(runtime, "omp_get_place_proc_ids"));
    Processors all;
    for (int place = 0; places != nullptr && place < places(); ++place) {
      std::vector<int> processors(static_cast<std::size_t>(size(place)));
      list(place, processors.data());
      for (const int processor : processors) all.add(processor);
      if (place == 0 && all != own) break;
      if (all.count() > widest.count()) widest = all;
    }
    dlclose(runtime);
  }
  return widest;
}

// This thread's affinity, unless that is only OpenMP's doing.
const Processors& allowed_processors() {
  static constinit thread_local Processors seen;
  static constinit thread_local Processors allowed;
  if (const Processors own = Processors::of(pthread_self()); own != seen) {
    const bool may_be_bound =
        std::ranges::any_of(std::array{"OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY"},
                            [](const char* variable) { return !environment(variable).empty(); });
    allowed = may_be_bound ? before_openmp_binding(own) : own;
    seen = own;
  }
  return allowed;
}

}  // namespace

std::optional<int> quota_in_processors(const fs::path& root) {
  std::optional<int> tightest;
  std::ifstream mounts(root / "proc/self/mountinfo");
  for (std::string line; std::getline(mounts, line);) {
    // "id parent device subtree mount-point options [tags] - type source options"
    std::istringstream fields(line);
    std::string skipped;
    std::string subtree;
    std::string mount_point;
    std::string type;
    std::string options;
    fields >> skipped >> skipped >> skipped >> subtree >> mount_point;
    while (fields && skipped != "-") fields >> skipped;
    fields >> type >> skipped >> options;
    const bool version2 = type == "cgroup2";
    if (!version2 && !(type == "cgroup" && lists_cpu(options))) continue;

    fs::path group = root / fs::path(mount_point).relative_path();
    const auto apply = [&] {
      const auto quota = quota_of_group(group, version2);
      if (quota && (!tightest || *quota < *tightest)) tightest = quota;
    };
    apply();
    for (const fs::path& step : own_group(root, version2).lexically_relative(subtree)) {
      if (step == "..") break;
      group /= step;
      apply();
    }
  }
  return tightest;
}

std::optional<int> requested_threads() { return count_in("AXFOLD_NUM_THREADS", kMaxThreads); }

std::optional<int> requested_thread_elements() {
  return count_in("AXFOLD_TEST_THREAD_ELEMENTS", std::numeric_limits<int>::max());
}

int usable_processors() {
  // The files take too long to read for every plan. No guard is taken, so a fork cannot catch one.
  static constinit std::atomic<int> quota{0};
  if (quota.load() == 0) quota.store(quota_in_processors("/").value_or(kMaxThreads));
  const int count = allowed_processors().count();
  return std::clamp(count > 0 ? count : static_cast<int>(std::thread::hardware_concurrency()), 1,
                    quota.load());
}

void undo_openmp_binding(pthread_t started) {
  const Processors& allowed = allowed_processors();
  if (allowed != Processors::of(pthread_self())) allowed.bind(started);
}

std::optional<ForbiddenProcessor> forbid_this_processor(pthread_t thread) {
  const int processor = sched_getcpu();
  Processors others = Processors::of(thread);
  const int count = others.count();
  others.remove(processor);
  if (count == 1 || others.count() == count) return std::nullopt;
  others.bind(thread);
  return ForbiddenProcessor{processor, count - 1};
}

void allow_processor(std::optional<ForbiddenProcessor> forbidden) {
  if (!forbidden) return;
  Processors own = Processors::of(pthread_self());
  if (own.count() != forbidden->others) return;
  own.add(forbidden->number);
  own.bind(pthread_self());
}

}  // namespace axfold::detail::cpu
