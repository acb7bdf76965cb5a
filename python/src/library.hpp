// What a call needs from the array library that its input belongs to.
#pragma once

#include <nanobind/nanobind.h>

#include <optional>
#include <vector>

#include "api/plan_cache.hpp"
#include "axfold/stat.hpp"
#include "axfold/view.hpp"
#include "openmp_team.hpp"

namespace axfold::python {

namespace nb = nanobind;

// A view of memory that `owner` keeps alive.
struct Borrowed {
  // Moves the owner there, so that a copy of the view is valid while `owners` is alive.
  const View& kept_in(std::vector<nb::object>& owners) {
    owners.push_back(std::move(owner));
    return view;
  }

  View view;
  nb::object owner;
};

enum class Access { read, write };

class Library {
 public:
  virtual ~Library() = default;

  // Whether `value` is one of this library's arrays.
  [[nodiscard]] virtual bool owns(nb::handle value) const = 0;

  // Whether it is no more than its memory, and nothing but autograd may be following it.
  [[nodiscard]] virtual bool is_plain(nb::handle /*array*/) const { return false; }

  // Whether autograd is. `borrow` would refuse it, but takes long to.
  [[nodiscard]] virtual bool needs_gradient(nb::handle /*array*/) const { return false; }

  // `role` names the array in errors.
  [[nodiscard]] virtual Borrowed borrow(nb::handle array, const char* role,
                                        Access access) const = 0;

  // A contiguous array on the device of `like`, which is `device`. The array is the owner.
  [[nodiscard]] virtual Borrowed allocate(nb::handle like, Device device, const Dims& shape,
                                          DType dtype) const = 0;

  // A NumPy array's values on the device of `like`. A library without GPUs needs no copy.
  [[nodiscard]] virtual Borrowed upload(nb::handle /*like*/, Device /*device*/,
                                        Borrowed host) const {
    return host;
  }

  // The type that a user's `dtype` argument names.
  [[nodiscard]] virtual DType parse_dtype(nb::handle dtype) const = 0;

  // What the library gives where axfold by itself would give `natural`.
  [[nodiscard]] virtual DType result_dtype(Stat /*stat*/, DType natural, DType /*input*/,
                                           std::optional<DType> /*weights*/) const {
    return natural;
  }

  [[nodiscard]] virtual Stream current_stream(Device /*device*/) const { return nullptr; }

  // What keeps that stream from being destroyed, if anything has to.
  [[nodiscard]] virtual nb::object stream_owner(Device /*device*/) const { return {}; }

  // Whether a call must wait for the GPU, because the library's later work would not.
  [[nodiscard]] virtual bool must_wait() const { return false; }

  // The runtime of its threads on the CPU, if calls should use those.
  [[nodiscard]] virtual const OpenMp* openmp() const { return nullptr; }

  // What the user gets for a new array that now holds results.
  [[nodiscard]] virtual nb::object deliver(nb::object array) const { return array; }

  // Tells the library that one of the user's arrays has been written.
  virtual void mark_written(nb::handle /*array*/) const {}

  // Each library has its own, since result types differ.
  detail::PlanCache plans{512};
};

}  // namespace axfold::python
