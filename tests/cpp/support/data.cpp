#include "support/data.hpp"

#include <array>
#include <cmath>
#include <cstring>
#include <limits>

#include "support/numbers.hpp"

namespace axfold::test {
namespace {

constexpr long double kInfinity = std::numeric_limits<long double>::infinity();

std::byte true_byte(Random& random) { return std::byte(random.pick({1, 1, 2, 0x80, 0xFF})); }

// Writes the low bits, with the top one of them set if `negative`.
void store_bits(DType dtype, std::uint64_t bits, bool negative, std::byte* to) {
  const std::uint64_t sign = std::uint64_t{1} << (8 * bytes_of(dtype) - 1);
  bits = negative ? bits | sign : bits & ~sign;
  std::memcpy(to, &bits, bytes_of(dtype));
}

std::uint64_t fraction_mask(DType dtype) {
  switch (dtype) {
    case DType::float8_e4m3fn: return 0x7;
    case DType::float8_e5m2: return 0x3;
    case DType::float16: return 0x3FF;
    case DType::bfloat16: return 0x7F;
    case DType::float32: return 0x7FFFFF;
    default: return 0xFFFFFFFFFFFFF;
  }
}

// Each statement draws at most once, since compilers evaluate operands in different orders.
class Generator {
 public:
  Generator(DType dtype, Values values, Random& random)
      : dtype_(dtype),
        part_(real_part_of(dtype)),
        values_(values),
        random_(random),
        zero_signs_(random.between(0, 2)),
        favourite_special_(random.between(0, kSpecials)) {}

  void ordinary(std::byte* to) {
    if (dtype_ == DType::boolean) {
      *to = boolean() ? true_byte(random_) : std::byte{0};
    } else if (is_integer(dtype_)) {
      const std::uint64_t bits = integer();
      std::memcpy(to, &bits, bytes_of(dtype_));
    } else if (is_complex(dtype_) && values_ == Values::near_one) {
      const double t = random_.fraction();
      store(dtype_, {(1 - t * t) / (1 + t * t), 2 * t / (1 + t * t)}, to);
    } else {
      real(to);
      if (is_complex(dtype_)) real(to + bytes_of(part_));
    }
  }

  // Replaces an ordinary value. Most tensors get one kind only, or NaN would hide all the others.
  void special(std::byte* to) {
    const int kind =
        favourite_special_ < kSpecials ? favourite_special_ : random_.between(0, kSpecials - 1);
    if (is_complex(dtype_) && random_.one_in(2)) to += bytes_of(part_);
    const bool negative = random_.one_in(2);
    if (dtype_ == DType::boolean) {
      *to = *to == std::byte{0} ? true_byte(random_) : std::byte{0};
      return;
    }
    if (is_integer(dtype_)) return store_bits(dtype_, kind % 2 == 0 ? ~0UL : 0, negative, to);
    const std::uint64_t fraction = fraction_mask(part_);
    switch (kind) {
      case 0: return store_bits(part_, ~0UL, negative, to);           // a quiet NaN with a payload
      case 1: return store_bits(part_, ~fraction | 1, negative, to);  // a signalling one
      case 2: return store(part_, {negative ? -kInfinity : kInfinity}, to);
      case 3: return store_bits(part_, ~(fraction + 1), negative, to);  // the largest finite value
      default: return store_bits(part_, 0, negative, to);
    }
  }

 private:
  static constexpr int kSpecials = 5;

  bool boolean() {
    return values_ == Values::near_one || (values_ != Values::zeros && random_.one_in(2));
  }

  std::uint64_t integer() {
    switch (values_) {
      case Values::rough: return random_.bits();
      case Values::any_scale: return (std::uint64_t{3} << 61) + random_.bits() % 100;
      case Values::near_one: return random_.bits() | 1;  // odd, so products never wrap to 0
      case Values::ties: return static_cast<std::uint64_t>(random_.between(-2, 2));
      case Values::zeros: return 0;
      default: return random_.bits() % 8;
    }
  }

  void real(std::byte* to) {
    if (values_ == Values::tiny) {
      const std::uint64_t bits = random_.bits();
      return store_bits(part_, bits & fraction_mask(part_), bits >> 63 != 0, to);
    }
    // The common types skip the trip through a long double, which is slow.
    const double value = normal_or_zero();
    if (part_ == DType::float32) return write(static_cast<float>(value), to);
    if (part_ == DType::float64) return write(value, to);
    store(part_, {value}, to);
  }

  double normal_or_zero() {
    switch (values_) {
      case Values::near_one: return 1 + (random_.fraction() - 0.5) / 32;
      case Values::ties: return random_.pick({-2.0, -1.0, -0.0, 0.0, 1.0, 2.0});
      case Values::zeros:
        return (zero_signs_ == 2 ? random_.one_in(2) : zero_signs_ == 1) ? -0. : 0.;
      case Values::weights: return random_.one_in(8) ? 0 : magnitude();
      case Values::weights_of_any_scale: return random_.one_in(8) ? 0 : at_any_scale();
      case Values::any_scale: return random_.one_in(2) ? -at_any_scale() : at_any_scale();
      default: return random_.one_in(2) ? -magnitude() : magnitude();
    }
  }

  double magnitude() {
    const double scale = (1 << random_.between(0, 7)) / 32.0;
    return (1 + random_.fraction()) * scale;
  }

  // The ends of the range are favoured, since sums leave it only there.
  double at_any_scale() {
    if (random_.one_in(until_next_scale_)) {
      until_next_scale_ = random_.pick({3, 100, 10'000});
      const int most = part_ == DType::float64
                           ? 1020
                           : (bytes_of(part_) == 4 || part_ == DType::bfloat16 ? 124 : 5);
      const int anywhere = random_.between(-most, most);
      scale_ = random_.pick({-most - 2, anywhere, anywhere, most});
    }
    return std::ldexp(magnitude(), scale_);
  }

  DType dtype_;
  DType part_;
  Values values_;
  Random& random_;
  int zero_signs_;
  int favourite_special_;
  int until_next_scale_ = 1;
  int scale_ = 0;
};

}  // namespace

std::ostream& operator<<(std::ostream& out, Data data) {
  constexpr std::array kNames{"rough", "near_one",  "ties",    "zeros",
                              "tiny",  "any_scale", "weights", "weights_of_any_scale"};
  return out << kNames.at(static_cast<std::size_t>(data.values))
             << (data.with_specials ? " with specials" : "");
}

[[gnu::flatten]] void fill(Tensor& tensor, Data data, std::int64_t length, Random& random) {
  Generator generator(tensor.view().dtype(), data.values, random);
  for (std::byte* element : tensor.elements()) {
    generator.ordinary(element);
    if (data.with_specials && random.one_in(length + 1)) generator.special(element);
  }
}

void fill_mask(Tensor& mask, std::int64_t length, Random& random) {
  const int style = random.between(0, 5);
  bool keep = true;
  for (std::byte* element : mask.elements()) {
    switch (style) {
      case 0: break;
      case 1: keep = !random.one_in(16); break;
      case 2: keep = keep != random.one_in(length / 3 + 2); break;
      case 3: keep = random.one_in(length + 1); break;
      default: keep = random.one_in(2);
    }
    *element = keep ? true_byte(random) : std::byte{0};
  }
}

}  // namespace axfold::test
