// A statistic's options from Python, for single calls and for accumulators.
#pragma once

#include <vector>

#include "axfold/options.hpp"
#include "call.hpp"

namespace axfold::python {

// Its views are valid while it lives.
struct ReadOptions {
  // Those that need no input.
  void read_settings(const Library& library, const Arguments& arguments);

  // For an input of this type and device, of which `like` is an array.
  void read_operands(const Library& library, nb::handle where, nb::handle weights, DType input,
                     Device device, nb::handle like);

  std::vector<Request> requests;
  Options options;
  bool has_weak_weights = false;
  std::vector<nb::object> owners;

 private:
  void read_requests(nb::handle stats);
  void read_initial(const Library& library, nb::handle given);
};

}  // namespace axfold::python
