#include "api/plan_cache.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "expr/term.hpp"
#include "expr/trace.hpp"

namespace axfold::detail {
namespace {

// None may have padding. Returns their end.
template <class... Fields>
char* put(char* next, Fields... fields) {
  ((std::memcpy(next, &fields, sizeof(Fields)), next += sizeof(Fields)), ...);
  return next;
}

// Which earlier operand has the same array or scalar, and where, since a plan reads it once.
template <class List, class Same>
std::array<std::uint8_t, 2> sharing(std::span<const Expr> earlier, List Term::* list,
                                    const Same& same) {
  for (std::size_t operand = 0; operand < earlier.size(); ++operand) {
    const List& others = Term::of(earlier[operand]).*list;
    if (const auto* found = std::ranges::find_if(others, same); found != others.end()) {
      return {static_cast<std::uint8_t>(operand + 1),
              static_cast<std::uint8_t>(found - others.begin())};
    }
  }
  return {};
}

}  // namespace

template <class... Fields>
void PlanKey::add(Fields... fields) {
  put(bytes_.extend((sizeof(Fields) + ...)), fields...);
}

template <class Range>
void PlanKey::add_all(const Range& elements) {
  const auto count = static_cast<std::uint32_t>(elements.size());
  char* next = put(bytes_.extend(sizeof(count) + count * sizeof(elements[0])), count);
  for (const auto element : elements) next = put(next, element);
}

void PlanKey::add_layout(const View& view) {
  add(view.dtype(), view.device().kind, view.device().index);
  add_all(view.shape());
  add_all(view.byte_strides());
}

void PlanKey::add_layout(const std::optional<View>& view) {
  add(view.has_value());
  if (view) add_layout(*view);
}

template <class AnyOptions>
void PlanKey::add_slicing(const AnyOptions& options) {
  const auto& [prefixes, windows] = std::tie(options.prefixes, options.windows);
  add(prefixes.has_value(), windows.has_value(), options.groups.has_value());
  if (options.groups) add(options.groups->count), add_layout(options.groups->labels);
  if (prefixes) add(prefixes->reverse, prefixes->include_initial);
  if (windows) add(windows->width, windows->min_count);
  add_layout(options.offsets);
}

void PlanKey::add_options(const Expr* input,
                          std::initializer_list<const std::optional<ViewOrExpr>*> options) {
  Exprs computed;
  for (const auto* option : options) {
    const View* view = *option ? (*option)->view() : nullptr;
    add(option->has_value(), view != nullptr);
    if (view != nullptr) {
      add_layout(*view);
    } else if (*option) {
      computed.push_back((*option)->expr());
    }
  }
  if (computed.empty()) return add_operands({input, input == nullptr ? 0U : 1U});
  if (input != nullptr) computed.push_back(*input);
  add_operands(computed);
}

void PlanKey::add_settings(std::span<const Request> requests, const Options& options,
                           bool weak_weights) {
  add(static_cast<std::uint32_t>(requests.size()));
  for (const Request& request : requests) {
    add(request.stat, request.dtype.has_value(), request.dtype.value_or(DType{}));
  }
  add_all(options.axes.list());
  add(options.axes.is_all(), options.keepdims, options.dtype.has_value(),
      options.dtype.value_or(DType{}), options.initial.has_value(), options.skipna,
      options.correction, options.ord, options.threads, weak_weights);
  add_slicing(options);
}

void PlanKey::add_operands(std::span<const Expr> operands) {
  for (std::size_t operand = 0; operand < operands.size(); ++operand) {
    const Term& term = Term::of(operands[operand]);
    const Device device = term.device.value_or(Device{Device::Kind::cpu, -1});
    add(term.value.dtype, term.value.re, term.value.im, device.kind, device.index,
        static_cast<std::uint8_t>(term.inputs.size()),
        static_cast<std::uint8_t>(term.scalars.size()));
    add_all(term.code);
    add_all(term.shape);
    for (const auto& input : term.inputs) {
      const auto same = [&](const auto& other) { return other->is_same_input(*input); };
      add(input->is_index, sharing(operands.first(operand), &Term::inputs, same));
      add_layout(input->array);
    }
    for (const std::uint64_t identity : term.scalar_identities) {
      const auto same = [&](std::uint64_t other) { return other == identity; };
      add(sharing(operands.first(operand), &Term::scalar_identities, same));
    }
  }
}

PlanKey::PlanKey(std::span<const Request> requests, const View& input, const Options& options,
                 bool weak_weights) {
  add(Kind::array);
  add_settings(requests, options, weak_weights);
  add_layout(input);
  add_options(nullptr, {&options.weights, &options.where});
}

PlanKey::PlanKey(std::span<const Request> requests, const Expr& input, const Options& options,
                 bool weak_weights) {
  add(Kind::expression);
  add_settings(requests, options, weak_weights);
  add_options(&input, {&options.weights, &options.where});
}

PlanKey::PlanKey(const Expr& values, const MapOptions& options) {
  add(Kind::map, options.threads);
  add_layout(options.out);
  add_operands({&values, 1});
}

PlanKey::PlanKey(RowOperation operation, const ViewOrExpr& input, const RowOptions& options) {
  add(Kind::rows, operation, options.axes.is_all(), options.dtype.has_value(),
      options.dtype.value_or(DType{}), options.eps.has_value(), options.eps.value_or(0),
      options.threads, input.view() != nullptr);
  add_all(options.axes.list());
  for (const auto* view : {&options.out, &options.weight, &options.bias}) add_layout(*view);
  if (input.view() != nullptr) {
    add_layout(*input.view());
    add_options(nullptr, {&options.where});
  } else {
    const Expr values = input.expr();
    add_options(&values, {&options.where});
  }
}

PlanKey::PlanKey(const Exprs& operands, const Join& join, const ReduceOptions& options) {
  const Program& program = Trace::of(join).program;
  add(Kind::join, options.axes.is_all(), options.keepdims, options.initial.empty(), options.threads,
      operands.size(), program.scalars);
  add_all(options.axes.list());
  add_slicing(options);
  add_operands(operands);
  add_all(program.code);
  for (const Value& result : program.results) add(result.dtype, result.re, result.im);
}

PlanKey::PlanKey(std::string_view call, std::span<const View> arrays) {
  add(Kind::text, call.size());
  std::ranges::copy(call, bytes_.extend(call.size()));
  for (const View& array : arrays) add_layout(array);
}

// One pass finds them all, in the time that getenv takes for one.
void PlanKey::add_environment() {
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    if ((*entry)[0] != 'A' || (*entry)[1] != 'X' || std::strncmp(*entry, "AXFOLD_", 7) != 0)
      continue;
    const std::size_t bytes = std::strlen(*entry) + 1;
    std::memcpy(bytes_.extend(bytes), *entry, bytes);
  }
}

bool has_run_options(const Options& options) {
  return options.stream != nullptr || options.workspace.data != nullptr ||
         options.workspace.bytes != 0 || options.executor != nullptr || options.where ||
         options.weights || options.initial || options.offsets || options.groups;
}

RunOptions run_options_of(const Options& options) {
  // Braces would clear a kilobyte, and so would copying views that are not there.
  RunOptions given;
  given.stream = options.stream;
  given.workspace = options.workspace;
  given.executor = options.executor;
  if (options.where) given.where = options.where;
  if (options.weights) given.weights = options.weights;
  if (options.initial) given.initial = options.initial;
  if (options.offsets) given.offsets = options.offsets;
  if (options.groups) given.labels = options.groups->labels;
  return given;
}

ReduceRunOptions run_options_of(const ReduceOptions& options) {
  return {options.stream,  options.workspace,
          options.initial, options.executor,
          options.offsets, options.groups ? std::optional(options.groups->labels) : std::nullopt};
}

RowRunOptions run_options_of(const RowOptions& options) {
  RowRunOptions given;
  given.stream = options.stream;
  given.workspace = options.workspace;
  given.executor = options.executor;
  if (options.where) given.where = options.where;
  if (options.weight) given.weight = options.weight;
  if (options.bias) given.bias = options.bias;
  return given;
}

PlanCache* cache_for(Device device, const Dims& shape) {
  // Above this, planning does not show, and the number of threads must follow the caller's
  // affinity.
  constexpr std::int64_t kMaxElements = 1 << 16;
  // Destructors that run after the thread's variables have gone may still make calls.
  static constinit thread_local bool is_destroyed = false;
  struct Owner {
    ~Owner() { is_destroyed = true; }
    PlanCache plans{16};
  };
  if (is_destroyed || device != Device::cpu() ||
      elements_up_to(kMaxElements + 1, shape) > kMaxElements)
    return nullptr;
  thread_local Owner owner;
  return &owner.plans;
}

std::int64_t elements_up_to(std::int64_t limit, const Dims& shape) {
  std::int64_t elements = 1;
  for (const std::int64_t length : shape)
    elements = std::min(elements * std::min(length, limit), limit);
  return elements;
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
  if (entries_.size() > capacity_) {
    by_key_.erase(entries_.back().key);
    entries_.pop_back();
  }
}

}  // namespace axfold::detail
