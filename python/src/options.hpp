// A statistic's options from Python, for single calls and for accumulators.
#pragma once

#include <vector>

#include "axfold/options.hpp"
#include "call.hpp"

namespace axfold::python {

// Its views are valid while it lives.
class ReadOptions {
 public:
  // Those that need no input.
  void read_settings(const Library& library, const Arguments& arguments);

  // `where` and `weights`, for an input of this type and device, of which `like` is an array.
  void read_operands(const Library& library, const Arguments& arguments, DType input, Device device,
                     nb::handle like);

  [[nodiscard]] const std::vector<Request>& requests() const { return requests_; }
  [[nodiscard]] const Options& options() const { return options_; }
  [[nodiscard]] bool has_weak_weights() const { return weak_weights_; }

 protected:
  std::vector<Request> requests_;
  Options options_;
  bool weak_weights_ = false;

 private:
  void read_correction(const Library& library, const Arguments& arguments);
  void read_requests(nb::handle stats);
  void read_initial(const Library& library, nb::handle given);

  std::vector<nb::object> owners_;
};

}  // namespace axfold::python
