// Seeded contents for tensors, each kind aimed at a kind of fault.
#pragma once

#include <cstdint>
#include <ostream>

#include "support/random.hpp"
#include "support/tensor.hpp"

namespace axfold::test {

enum class Values {
  rough,      // every digit in use, over several magnitudes: another order gives other bits
  near_one,   // long products stay finite and nonzero, and the mean dwarfs the spread
  ties,       // a few small integers, and both zeros
  zeros,      // of one sign, or of both
  tiny,       // subnormal
  any_scale,  // rough, but around a power of two from anywhere in the range, which changes now and
              // then
  weights,    // positive, or now and then zero
  weights_of_any_scale,
};

struct Data {
  Values values = Values::rough;
  // Puts NaNs, infinities, zeros or the type's limits into about half of the sequences.
  bool with_specials = false;
};

std::ostream& operator<<(std::ostream& out, Data data);

// `length` is that of the sequences that the tensor will be folded in.
void fill(Tensor& tensor, Data data, std::int64_t length, Random& random);

// Leaves out none, few, half, long runs or nearly all. True is not always the byte 1.
void fill_mask(Tensor& mask, std::int64_t length, Random& random);

}  // namespace axfold::test
