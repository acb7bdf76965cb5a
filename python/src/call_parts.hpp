// What the calls of statistics and of `reduce` have in common.
#pragma once

#include <vector>

#include "axfold/scalar.hpp"
#include "base/interruption.hpp"
#include "errors.hpp"
#include "library.hpp"

namespace axfold::python {

// A long call on the CPU runs the signal handlers meanwhile, and throws SignalRaised if one raises.
//
// Until 3.14, Python ends a daemon thread that wants the GIL back during shutdown by unwinding its
// stack, which aborts the process at a destructor. Here it sleeps instead, as in later versions.
class ReleasedGil {
 public:
  ReleasedGil() : state_(PyEval_SaveThread()) {}
  ReleasedGil(const ReleasedGil&) = delete;
  ReleasedGil& operator=(const ReleasedGil&) = delete;
  ~ReleasedGil();

 private:
  static void run_signal_handlers();

  PyThreadState* state_;
  detail::Interruption interruption_{run_signal_handlers};
  detail::Interruption::Scope scope_{&interruption_};
};

// Calls run(), and tells the library that it has written to the caller's arrays, if only in part.
template <class Outs, class Run>
void writing_to(const Library& library, const Outs& outs, const Run& run) {
  const auto mark = [&] {
    for (const nb::handle out : outs) library.mark_written(out);
  };
  try {
    run();
  } catch (const SignalRaised&) {
    mark();
    throw;
  }
  mark();
}

// A smaller reduction takes about a microsecond. Giving up the GIL for it could cost a wait of
// milliseconds to get it back.
inline constexpr std::int64_t kElementsWorthTheGil = 1024;

// A GPU's pool would give a larger workspace back at every wait, and take milliseconds to map it
// again. A library's allocator keeps it.
inline constexpr std::size_t kLargestPooledWorkspace = 64 << 20;

// Waits for the first GPU plan, so that importing axfold searches no directory.
void offer_nvrtc_packages();

// The value is valid while what this adds to `owners` is alive.
Scalar borrow_initial(const Library& library, nb::handle given, std::vector<nb::object>& owners);

Borrowed borrow_writable(const Library& library, nb::handle given, const char* role);

struct BorrowedWorkspace {
  Workspace memory;
  nb::object owner;
};

BorrowedWorkspace borrow_workspace(const Library& library, nb::handle given, Device device,
                                   std::size_t needed_bytes);

// Without the GIL, since planning may compile a kernel.
template <class AnyPlan, class... Arguments>
AnyPlan make_plan_on(Device device, const Arguments&... arguments) {
  if (device != Device::cpu()) offer_nvrtc_packages();
  const ReleasedGil unlocked;
  return AnyPlan(arguments...);
}

// Sets the options' stream and workspace, calls run(), and waits for a GPU if the library must.
template <class AnyPlan, class AnyOptions, class Run>
void run_plan(const Library& library, const AnyPlan& plan, nb::handle like, Device device,
              nb::handle workspace, std::int64_t elements, AnyOptions& options, const Run& run) {
  const bool on_gpu = device != Device::cpu();
  BorrowedWorkspace scratch;
  if (!workspace.is_none()) {
    scratch = borrow_workspace(library, workspace, device, plan.workspace_bytes());
  } else if (on_gpu && plan.workspace_bytes() > kLargestPooledWorkspace && !library.must_wait()) {
    Borrowed made = library.allocate(like, device, Dims{plan.workspace_bytes()}, DType::uint8);
    scratch = {{made.view.mutable_data(), plan.workspace_bytes()}, std::move(made.owner)};
  }
  options.workspace = scratch.memory;
  options.stream = library.current_stream(device);
  std::optional<ReleasedGil> unlocked;
  if (on_gpu || elements >= kElementsWorthTheGil) unlocked.emplace();
  std::optional<OpenMpTeam> team;
  if (const OpenMp* openmp = on_gpu || !unlocked ? nullptr : library.openmp())
    options.executor = &team.emplace(*openmp);
  run();
  if (on_gpu && library.must_wait()) synchronize(device, options.stream);
}

}  // namespace axfold::python
