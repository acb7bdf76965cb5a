// Instantiates the leaves of the built-in reducers that belong to part AXFOLD_PART.
#include "cpu/simd/fold.hpp"
#include "cpu/simd/parts.hpp"

namespace axfold::detail::cpu::AXFOLD_TARGET {
namespace {

// The first row of the table that lifts and joins as this one does, and so can lend it leaves.
consteval std::size_t lending_row(std::size_t row, Wrapping wrapping) {
  Stat lender = kReducerRules[row].stat;
  if (lender == Stat::std) {
    lender = Stat::var;
  } else if (lender == Stat::mean && wrapping != Wrapping::weighted) {
    lender = Stat::sum;
  } else {
    return row;
  }
  while (kReducerRules[row].stat != lender) --row;
  return row;
}

// A fused load costs code for every stored type. It pays where the reducer is in common use and
// so cheap that a trip through a tile would show.
template <class Lane>
consteval bool deserves_fusing(const ReducerRules& rules) {
  switch (rules.stat) {
    case Stat::sum:
    case Stat::var: return true;
    case Stat::min:
    case Stat::max: return Floating<Lane> || kSame<Lane, int32>;
    case Stat::argmin:
    case Stat::argmax: return Floating<Lane>;
    case Stat::vector_norm: return rules.ord == 2;
    case Stat::any:
    case Stat::all:
    case Stat::count_nonzero: return kSame<Lane, int32>;
    default: return false;
  }
}

template <class Folder>
void add_fused(DType stored, VectorLeaves& leaves) {
  using Lane = typename Folder::Lane;
  const auto add = [&]<class Stored>(DType dtype) {
    if (stored != dtype) return;
    leaves.fused_rows = Folder::template fold_rows<Stored>;
    leaves.fused_columns = Folder::template fold_columns<Stored>;
  };
  add.template operator()<Lane>(dtype_of<Lane>);
  if constexpr (kSame<Lane, float>) {
    add.template operator()<bfloat16>(DType::bfloat16);
    if constexpr (kConvertsHalves) add.template operator()<float16>(DType::float16);
  } else if constexpr (Integer<Lane>) {
    add.template operator()<Boolean>(DType::boolean);
    add.template operator()<uint8>(DType::uint8);
  }
  if constexpr (kSame<Lane, uint64>) {
    add.template operator()<int32>(DType::int32);
    add.template operator()<uint64>(DType::int64);
  }
}

template <std::size_t kRow, class Accumulator, Wrapping kWrapping>
void set_leaves(Recipe<kRow, Accumulator, kWrapping> /*recipe*/, DType stored,
                VectorLeaves& leaves) {
  constexpr std::size_t kLender = lending_row(kRow, kWrapping);
  if constexpr (kLender % AXFOLD_PARTS == AXFOLD_PART) {
    using Finisher = Vertical<Recipe<kRow, Accumulator, kWrapping>>;
    using Folder = Vertical<Recipe<kLender, Accumulator, kWrapping>>;
    using Lane = typename Folder::Lane;
    static_assert(Finisher::kStateBytes == Folder::kStateBytes);
    leaves.state_bytes = Folder::kStateBytes;
    leaves.fold = Folder::template fold_columns<Lane>;
    leaves.close = Folder::close;
    leaves.finish = Finisher::finish;
    leaves.unpack = Folder::unpack;
    if constexpr (requires(typename Folder::State state) { Folder::Reducer::settled(state); }) {
      leaves.settled = Folder::settled;
    }
    if constexpr (kWrapping == Wrapping::plain && !kIsComplex<Accumulator> && kLanes<Lane> > 1 &&
                  deserves_fusing<Lane>(kReducerRules[kLender])) {
      add_fused<Folder>(stored, leaves);
    }
  }
}

}  // namespace

template <int kPart>
void find_leaves(const Fold& fold, Wrapping wrapping, DType stored, VectorLeaves& leaves) {
  visit_recipe(fold, wrapping, [&](auto recipe) { set_leaves(recipe, stored, leaves); });
}

template void find_leaves<AXFOLD_PART>(const Fold&, Wrapping, DType, VectorLeaves&);

}  // namespace axfold::detail::cpu::AXFOLD_TARGET
