// Loads and stores as wide as the alignment allows.
#pragma once

#include "axfold/detail/gpu/portability.hpp"

namespace axfold::detail::gpu {

// kCount values that a thread holds in registers.
template <class T, int kCount>
struct Vector {
  T values[kCount];

  AXFOLD_DEVICE T& operator[](int i) { return values[i]; }
  AXFOLD_DEVICE const T& operator[](int i) const { return values[i]; }
};

// Of make(0), make(1) and so on.
template <int kCount, class Make>
AXFOLD_DEVICE auto vector_of(const Make& make) {
  Vector<decltype(make(0)), kCount> vector;
  AXFOLD_UNROLL
  for (int i = 0; i < kCount; ++i) vector[i] = make(i);
  return vector;
}

// What is computed from the result is neither regrouped with how it was made, nor kept from
// earlier.
template <class T>
AXFOLD_DEVICE T recomputed(const T& value) {
  const auto words = detail::bit_cast<Vector<uint32, sizeof(T) / 4>>(value);
  return detail::bit_cast<T>(
      vector_of<sizeof(T) / 4>([&](int i) { return opaque_word(words[i]); }));
}

// The widest word that a T divides into, at an address aligned to kAlignment.
template <class T, int kAlignment>
inline constexpr int kWordBytes = lesser<int>(sizeof(T) & (~sizeof(T) + 1), lesser(kAlignment, 16));

// The T that starts `skew` bytes into the first of its words.
template <class T>
AXFOLD_DEVICE T shifted_out(const Vector<uint32, sizeof(T) / 4 + 1>& words, int skew) {
  Vector<uint32, sizeof(T) / 4> shifted;
  AXFOLD_UNROLL
  for (int i = 0; i < static_cast<int>(sizeof(T) / 4); ++i) {
    shifted[i] = static_cast<uint32>((uint64{words[i + 1]} << 32 | words[i]) >> (8 * skew & 31));
  }
  return detail::bit_cast<T>(shifted);
}

// Reads the aligned 4-byte words that hold a T and shifts it out of them: 5 loads for 16 bytes,
// where its elements would take 8 or 16. It reads no byte after the T.
template <class T, int kAlignment>
AXFOLD_DEVICE T load_shifted(const char* address) {
  constexpr int kWords = sizeof(T) / 4;
  const auto skew = static_cast<int>(reinterpret_cast<uint64>(address) & (4U - kAlignment));
  const char* aligned = address - skew;
  Vector<uint32, kWords + 1> words;
  AXFOLD_UNROLL
  for (int i = 0; i < kWords; ++i) words[i] = load_input_word<4>(aligned + 4 * i);
  // Where there is no part to read, these loads repeat one above rather than branch.
  words[kWords] = load_input_word<2>(aligned + sizeof(T) - (skew >= 2 ? 0 : 2));
  if constexpr (kAlignment == 1) {
    const uint32 last = load_input_word<1>(address + sizeof(T) - 1);
    words[kWords] = skew == 1 ? last : words[kWords] | last << 16;
  }

  return shifted_out<T>(words, skew);
}

template <class T, int kAlignment>
AXFOLD_DEVICE T load_input(const char* address) {
  if constexpr (kAlignment < 4 && sizeof(T) % 8 == 0) {
    return load_shifted<T, kAlignment>(address);
  } else {
    constexpr int kBytes = kWordBytes<T, kAlignment>;
    constexpr int kWords = sizeof(T) / kBytes;
    Vector<Word<kBytes>, kWords> words;
    AXFOLD_UNROLL
    for (int i = 0; i < kWords; ++i) words[i] = load_input_word<kBytes>(address + kBytes * i);
    return detail::bit_cast<T>(words);
  }
}

// A T that tells the compiler its alignment, so that it moves in whole words.
template <class T, int kAlignment>
using Words = Vector<Word<kWordBytes<T, kAlignment>>, sizeof(T) / kWordBytes<T, kAlignment>>;

template <class T, int kAlignment>
AXFOLD_DEVICE T load(const void* address) {
  return detail::bit_cast<T>(
      Words<T, kAlignment>(*static_cast<const Words<T, kAlignment>*>(address)));
}

// A byte of shared memory. Kept apart, the constant becomes part of the instruction.
struct SharedPlace {
  int offset;
  int constant;
};

// It may read on to the end of the word after the T, whose constant must then be whole words.
template <class T, int kAlignment>
AXFOLD_DEVICE T load_shared(SharedPlace place) {
  const auto [offset, constant] = place;
  if constexpr (kAlignment < 4 && sizeof(T) % 8 == 0) {
    const auto words =
        load<Vector<uint32, sizeof(T) / 4 + 1>, 4>(shared_memory<char>(offset & ~3) + constant);
    return shifted_out<T>(words, offset & 3);
  } else {
    return load<T, kAlignment>(shared_memory<char>(offset) + constant);
  }
}

template <int kAlignment, class T>
AXFOLD_DEVICE void store(void* address, const T& value) {
  *static_cast<Words<T, kAlignment>*>(address) = detail::bit_cast<Words<T, kAlignment>>(value);
}

}  // namespace axfold::detail::gpu
