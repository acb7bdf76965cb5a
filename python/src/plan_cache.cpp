#include "plan_cache.hpp"

#include <cstring>

namespace axfold::python {

template <class T>
void PlanKey::add(T value) {
  std::memcpy(&bytes_[size_], &value, sizeof(T));
  size_ += sizeof(T);
}

void PlanKey::add_dims(const Dims& dims) {
  add(static_cast<std::uint8_t>(dims.size()));
  for (const std::int64_t value : dims) add(value);
}

void PlanKey::add_layout(const View& view) {
  add(view.dtype());
  add(view.device().kind);
  add(view.device().index);
  add_dims(view.shape());
  add_dims(view.byte_strides());
}

PlanKey::PlanKey(std::span<const Request> requests, const View* input, const Options& options,
                 bool weak_weights) {
  add(input != nullptr ? Kind::array : Kind::expression);
  add(static_cast<std::uint8_t>(requests.size()));
  for (const Request& request : requests) {
    add(request.stat);
    add(request.dtype.has_value());
    if (request.dtype) add(*request.dtype);
  }
  if (input != nullptr) add_layout(*input);
  for (const auto* operand : {&options.where, &options.weights, &options.offsets}) {
    add(operand->has_value());
    if (*operand) add_layout(**operand);
  }
  add(options.axes.is_all());
  add_dims(options.axes.list());
  add(options.keepdims);
  add(options.initial.has_value());
  add(options.skipna);
  add(options.correction);
  add(options.ord);
  add(options.threads);
  add(weak_weights);
}

PlanKey::PlanKey(const ReduceOptions& options) {
  add(Kind::join);
  add(options.axes.is_all());
  add_dims(options.axes.list());
  add(options.keepdims);
  add(options.initial.empty());
  add(options.offsets.has_value());
  if (options.offsets) add_layout(*options.offsets);
  add(options.threads);
}

const PlanCache::AnyPlan* PlanCache::find(std::string_view key) {
  const auto found = by_key_.find(key);
  if (found == by_key_.end()) {
    ++misses_;
    return nullptr;
  }
  entries_.splice(entries_.begin(), entries_, found->second);
  return &found->second->plan;
}

void PlanCache::insert(std::string_view key, const AnyPlan& plan) {
  if (by_key_.contains(key)) return;  // another thread made the same plan meanwhile
  entries_.push_front({std::string(key), plan});
  by_key_.emplace(entries_.front().key, entries_.begin());
  if (entries_.size() > kCapacity) {
    by_key_.erase(entries_.back().key);
    entries_.pop_back();
  }
}

}  // namespace axfold::python
