// The kernels that know no reducer, and this instruction set's Target.
#include "cpu/simd/load.hpp"
#include "cpu/simd/parts.hpp"

namespace axfold::detail::cpu::AXFOLD_TARGET {
namespace {

// Every second element, such as one part of complex numbers.
template <class T, class Stored>
AXFOLD_INLINE Pack<T> load_alternate(const std::byte* from) {
  const Pack<T> low = load<T, Stored>(from);
  const Pack<T> high = load<T, Stored>(from + kLanes<T> * int64{sizeof(Stored)});
  return Pack<T>(ConcatEven(Tag<T>(), high.raw, low.raw));
}

template <class T, class Stored>
void convert_rows(const Conversion& given) {
  constexpr int64 kSize = sizeof(Stored);
  constexpr int64 kLaneSize = sizeof(T);
  const Conversion job = given;
  for (int64 row = 0; row < job.rows; ++row) {
    const std::byte* from = job.from + row * job.row_stride;
    std::byte* to = job.to + row * job.pitch;
    int64 done = 0;
    const auto in_vectors = [&](int64 step, const auto& load_vector) AXFOLD_INLINE_LAMBDA {
      const int64 end = lesser(job.count, (job.limit - from) / step - kLanes<T> + 1);
      for (; done < end; done += kLanes<T>) {
        prefetch(from, done * step + job.ahead);
        store(to + done * kLaneSize, load_vector(from + done * step));
      }
    };
    if constexpr (kLanes<T> > 1) {
      if (job.step == kSize) {
        in_vectors(kSize,
                   [](const std::byte* at) AXFOLD_INLINE_LAMBDA { return load<T, Stored>(at); });
      } else if (job.step == 2 * kSize) {
        in_vectors(2 * kSize, [](const std::byte* at)
                                  AXFOLD_INLINE_LAMBDA { return load_alternate<T, Stored>(at); });
      } else if (job.step == 0) {
        const Pack<T> same(convert<T>(read<Stored>(from)));
        for (; done < job.count; done += kLanes<T>) store(to + done * kLaneSize, same);
      }
    }
    for (; done < job.count; ++done) {
      write(to + done * kLaneSize, convert<T>(read<Stored>(from + done * job.step)));
    }
  }
}

template <class Word>
void transpose(const Plane& given, int64 lanes, int64 positions, int64 ahead, std::byte* to,
               int64 pitch) {
  constexpr int64 kSize = sizeof(Word);
  constexpr int kWords = Transposed<Word>::kWords;
  const Plane from = given;
  for (int64 lane = 0; lane < lanes; lane += kLanes<Word>) {
    for (int64 position = 0; position < positions; position += kWords) {
      const std::byte* corner = opaque(from.data + lane * from.lane_stride + position * kSize);
      if (ahead != 0 && position * kSize % kCacheLine == 0) {
        prefetch_rows<kLanes<Word>, 1>(corner, from.lane_stride, ahead);
      }
      const Transposed<Word> rows(corner, from.lane_stride);
      AXFOLD_UNROLL
      for (int i = 0; i < kWords; ++i) {
        store(to + (position + i) * pitch + lane * kSize, rows.element(i));
      }
    }
  }
}

template <class T>
Copiers copiers_to(DType stored) {
  return visit_dtype(stored, []<class Stored>(std::type_identity<Stored>) -> Copiers {
    if constexpr (kIsComplex<Stored> ||
                  (Integer<T> && !Integer<Stored> && !kSame<Stored, Boolean>)) {
      return {};  // the checks never ask for these
    } else {
      return {convert_rows<T, Stored>, transpose<SignedOf<T>>};
    }
  });
}

Copiers copiers(DType stored, DType lane) {
  switch (lane) {
    case DType::int32: return copiers_to<int32>(stored);
    case DType::float32: return copiers_to<float>(stored);
    case DType::float64: return copiers_to<double>(stored);
    default: return copiers_to<int64>(stored);  // uint64 has the same bits
  }
}

VectorLeaves leaves(const Fold& fold, Wrapping wrapping, DType stored) {
  VectorLeaves found{};
  [&]<int... kParts>(std::integer_sequence<int, kParts...>) {
    (find_leaves<kParts>(fold, wrapping, stored, found), ...);
  }(std::make_integer_sequence<int, AXFOLD_PARTS>{});
  return found;
}

}  // namespace

extern constinit const Target kTarget{AXFOLD_TARGET_NAME, kLanes<float>, kLanes<double>, copiers,
                                      leaves};

}  // namespace axfold::detail::cpu::AXFOLD_TARGET
