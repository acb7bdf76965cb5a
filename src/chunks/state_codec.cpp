#include "chunks/state_codec.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "axfold/detail/core/convert.hpp"
#include "base/float_environment.hpp"
#include "plan/reducer_type.hpp"

namespace axfold::detail {
namespace {

using Field = StateKind::Field;

template <class T>
T get(const char* state, const Field& field) {
  T number{};
  std::memcpy(&number, state + field.offset, sizeof(T));
  return number;
}

template <class T>
void set(char* state, const Field& field, T number) {
  std::memcpy(state + field.offset, &number, sizeof(T));
}

int64 integer_in(const char* state, const Field& field) {
  return field.bytes == 4 ? get<int32>(state, field) : get<int64>(state, field);
}

// In the field's own precision.
template <class Function>
void change_float(char* state, const Field& field, const Function& function) {
  field.bytes == 4 ? set<float>(state, field, function(get<float>(state, field)))
                   : set<double>(state, field, function(get<double>(state, field)));
}

// An anchor that was rounded to a double may lie just past the integers; the offset takes the rest.
template <class Integer>
void restore_integer_anchor(char* state, const Field& anchor, const Field& offset) {
  using Limits = std::numeric_limits<Integer>;
  const auto rounded = get<double>(state, anchor);
  if (std::isnan(rounded)) refuse_bytes("a state of integers holds NaN");
  const double kept = std::clamp<double>(std::trunc(rounded), Limits::min(),
                                         std::nextafter(static_cast<double>(Limits::max()), 0.0));
  set(state, anchor, static_cast<Integer>(kept));
  if (kept != rounded) set(state, offset, get<double>(state, offset) + (rounded - kept));
}

bool is_weighted_mean(const Fold& fold, Wrapping wrapping) {
  return wrapping == Wrapping::weighted && kReducerRules[fold.reducer].stat == Stat::mean;
}

}  // namespace

StateCodec::StateCodec(const Problem& states, std::size_t fold, int64 offset, uint32 version)
    : fold_(states.folds[fold]),
      wrapping_(states.wrapping),
      outputs_(states.outputs),
      offset_(offset),
      version_(version),
      kind_(state_kind(fold_, wrapping_)),
      plain_(state_kind(with_range_safety(fold_, false), wrapping_)),
      stored_(version == 1 ? plain_ : kind_) {
  // It had no field for the values' magnitude.
  if (version == 1 && is_weighted_mean(fold_, wrapping_))
    stored_.fields.erase(stored_.fields.end() - 2);
}

int64 StateCodec::packed_bytes() const {
  int64 bytes = 0;
  for (const Field& field : stored_.fields) bytes += field.bytes;
  return bytes;
}

void StateCodec::write(const char* buffer, int64 output, std::string& bytes) const {
  AnyState whole{};
  kind_.get(buffer + offset_, outputs_, output, whole);
  const char* const state = whole.bytes;
  const bool is_blank = stored_.ignores_empty && integer_in(state, stored_.count) == 0;
  for (const Field& field : stored_.fields) {
    uint64 bits = 0;
    if (!is_blank) std::memcpy(&bits, state + field.offset, static_cast<std::size_t>(field.bytes));
    if (field.role == Field::Role::floating && field.bytes == 4) {
      bits = bit_cast<uint32>(canonical(bit_cast<float>(static_cast<uint32>(bits))));
    } else if (field.role == Field::Role::floating) {
      bits = bit_cast<uint64>(canonical(bit_cast<double>(bits)));
    } else if (kReducerRules[fold_.reducer].yields == Yields::truth) {
      bits = bits != 0 ? 1 : 0;  // a search that stops early has not counted everything
    }
    bytes.append(reinterpret_cast<const char*>(&bits), static_cast<std::size_t>(field.bytes));
  }
}

void StateCodec::read(const char* bytes, const Subtree& subtree, int64 output) const {
  AnyState whole{};
  char* const state = whole.bytes;
  const auto check = [&](const Field& field, int64 least, int64 most) {
    const int64 number = integer_in(state, field);
    if (number < least || number > most) {
      refuse_bytes("a state holds ", number, " of at most ", most);
    }
  };
  for (const Field& field : stored_.fields) {
    std::copy_n(bytes, field.bytes, state + field.offset);
    bytes += field.bytes;
    // No data reaches this, and the joins that follow cannot overflow from it.
    const int64 reach = int64{1} << (8 * field.bytes - 12);
    if (field.role == Field::Role::exponent) check(field, -reach, reach);
  }
  const std::vector<Field>& fields = stored_.fields;
  const Yields yields = kReducerRules[fold_.reducer].yields;
  if (wrapping_ != Wrapping::plain) {
    check(stored_.count, 0, subtree.length);
    check(fields.back(), 0, subtree.length);
  }
  if (yields == Yields::position) check(fields[1], 0, subtree.length - 1);
  if (yields == Yields::count) check(fields[0], 0, subtree.length);
  if (yields == Yields::truth) check(fields[0], 0, 1);
  if (version_ == 1) upgrade_version_1(state);
  kind_.put(subtree.buffer + offset_, outputs_, output, whole);
}

// Its states were all plain, so they are taken to be as accurate as they can be.
void StateCodec::upgrade_version_1(char* state) const {
  const DefaultFloatEnvironment environment;
  const std::vector<Field>& fields = stored_.fields;
  const ReducerRules& rules = kReducerRules[fold_.reducer];
  if (rules.stat == Stat::logsumexp) {
    change_float(state, fields[1], [](auto sum) { return std::ldexp(sum - 1, kOthersScale); });
  } else if (rules.has(kSubtractsIntegers) && fold_.accumulator == DType::int64) {
    restore_integer_anchor<int64>(state, fields[0], fields[1]);
  } else if (rules.has(kSubtractsIntegers) && fold_.accumulator == DType::uint64) {
    restore_integer_anchor<uint64>(state, fields[0], fields[1]);
  } else if (is_weighted_mean(fold_, wrapping_) && integer_in(state, stored_.count) > 0) {
    change_float(state, plain_.fields.end()[-2], [](auto zero) { return zero + 1; });  // magnitude
  } else if (is_weighted_mean(fold_, wrapping_)) {
    // Its sums were +0, and a neutral state's are -0.
    for (std::size_t i = 0; i + 1 < fields.size(); ++i) {
      change_float(state, fields[i], [](auto zero) { return -zero; });
    }
  }
  // One state is an array of one.
  if (plain_.make_range_safe != nullptr) plain_.make_range_safe(state, 1);
}

}  // namespace axfold::detail
