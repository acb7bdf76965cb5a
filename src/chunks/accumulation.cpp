#include "chunks/accumulation.hpp"

#include "api/reduction.hpp"
#include "chunks/checksum.hpp"
#include "expr/trace.hpp"
#include "plan/chunk_backends.hpp"
#include "plan/initial.hpp"
#include "plan/parts.hpp"
#include "plan/reducer_type.hpp"
#include "plan/typing.hpp"

namespace axfold::detail {
namespace {

using enum Error::Kind;

std::string describe(const ChunkTypes& types) {
  std::string words(name_of(types.values));
  if (types.has_weak_weights) {
    words += " with a number as weights";
  } else if (types.weights) {
    words.append(" with ").append(name_of(*types.weights)).append(" weights");
  }
  if (types.has_where) words += types.weights ? " and where" : " with where";
  return words;
}

// Tells joins apart, in any process.
std::string describe(const Exprs& operands, const Trace& join) {
  std::string words;
  for (const Expr& operand : operands) words.append(name_of(operand.dtype())).append(", ");
  std::vector<uint64> numbers = join.scalars;
  for (const auto& [op, dtype, arguments] : join.program.code) {
    numbers.insert(numbers.end(), {static_cast<uint64>(op), static_cast<uint64>(dtype),
                                   arguments[0], arguments[1], arguments[2]});
  }
  for (const Value& result : join.program.results) {
    numbers.insert(numbers.end(), {result.re, result.im});
  }
  const std::string_view bytes(reinterpret_cast<const char*>(numbers.data()),
                               numbers.size() * sizeof(uint64));
  return words + "by join " + std::to_string(checksum(bytes)) + ',';
}

void check_update_options(const RunOptions& options) {
  if (options.initial || options.workspace.data != nullptr || options.offsets || options.labels) {
    fail(value,
         "initial, a workspace, offsets or labels are given with a chunk; expected only where,",
         " weights, a stream and an executor");
  }
}

}  // namespace

TypedReducer::TypedReducer(const Problem& chunk, ChunkTypes chunk_types,
                           std::vector<ScalarSlot> scalars)
    : states(states_problem(chunk)),
      layout(states),
      types(chunk_types),
      join_scalars(std::move(scalars)),
      folds(chunk.folds) {
  if (!states.join) return;
  for (Fold& fold : states.folds) fold.result = fold.accumulator;
}

void TypedReducer::join(const Chain& chain, char* to, Place place) const {
  Problem problem = states;
  problem.device = place.device;
  const std::vector<Destination> unused(folds.size());
  state_backend(problem)->join(call_for(unused, place.stream), chain, to);
}

// One chunk's problem, and its call.
class Accumulation::Chunk : public Reduction {
 public:
  Chunk(const View& values, const Axes& axes, int threads)
      : Reduction(values, axes, false, threads) {
    call_.inputs[0] = address_of(values);
  }

  Chunk(const Fusion& fusion, const Fusion::Arguments& arguments, const Axes& axes, int threads)
      : Reduction(fusion, axes, false, threads), arguments_(arguments) {
    set_values(arguments_, call_);
  }

  [[nodiscard]] Problem& problem() { return problem_; }

  void take_options(const Dims& shape, const RunOptions& options) {
    add_options(shape, {options.weights, options.where});
    if (problem_.computes_options()) return;
    std::size_t input = problem_.value_inputs();
    if (options.weights) call_.inputs[input++] = address_of(*options.weights->view());
    if (options.where) call_.inputs[input] = address_of(*options.where->view());
  }

  void append_to(Subtrees& subtrees, const Dims& shape, ChunkForm form,
                 const std::shared_ptr<const Joiner>& joiner, bool skipna,
                 const RunOptions& options) {
    const auto fill = [&](std::span<const Subtree> empty, int64 /*origin*/) {
      const auto& reducer = static_cast<const TypedReducer&>(*joiner);
      problem_.wrapping = reducer.states.wrapping;
      problem_.folds = reducer.states.folds;
      problem_.gives_states = true;
      problem_.pattern = pattern_of(problem_.inputs[problem_.leader]);
      Destination buffered{};
      buffered.parameters.skipna = skipna;
      layout().walk_result(View::from_bytes(this, DType::uint8, result_shape()), buffered.walk);
      const std::vector destinations(problem_.folds.size(), buffered);
      call_.outputs = destinations;
      call_.stream = options.stream;
      call_.executor = options.executor;
      call_.join_scalars = reducer.join_scalars;
      subtree_backend(problem_)->run(call_, empty);
    };
    subtrees.append(shape, std::move(form), joiner, {problem_.device, options.stream}, fill);
  }

 private:
  Fusion::Arguments arguments_{};
  Call call_{};
};

Accumulation::Accumulation(std::vector<Request> requests, bool is_list, const Options& options,
                           std::int64_t start)
    : settings_(settings_of(std::move(requests), is_list, options)),
      subtrees_(describe(settings_), options.axes, start) {}

Accumulation::Accumulation(const ReduceOptions& options, std::int64_t start)
    : settings_(settings_of(options)), subtrees_(describe(settings_), options.axes, start) {}

void Accumulation::update(const View& chunk, const RunOptions& options, bool has_weak_weights) {
  if (OptionOperands{options.weights, options.where}.are_computed())
    return update(Expr(chunk), options, has_weak_weights);
  Chunk planned(chunk, subtrees_.axes(), settings_.threads);
  update_statistics(planned, chunk.shape(), chunk.dtype(), options, has_weak_weights);
}

void Accumulation::update(const Expr& chunk, const RunOptions& options, bool has_weak_weights) {
  const OptionOperands operands{options.weights, options.where};
  const Fusion fusion = operands.fused_with(chunk, "update");
  Fusion::Arguments arguments;
  fusion.bind(0, chunk, arguments);
  if (operands.are_computed()) operands.bind(fusion, arguments);
  Chunk planned(fusion, arguments, subtrees_.axes(), settings_.threads);
  if (fusion.is_plain()) planned.problem().values.reset();
  update_statistics(planned, fusion.shape(), chunk.dtype(), options, has_weak_weights);
}

void Accumulation::update_statistics(Chunk& chunk, const Dims& shape, DType dtype,
                                     const RunOptions& options, bool has_weak_weights) {
  check_update_options(options);
  chunk.take_options(shape, options);
  ChunkTypes types{dtype, options.where.has_value(), std::nullopt, has_weak_weights};
  if (options.weights) types.weights = options.weights->dtype();
  const ChunkForm form(shape, subtrees_.axes(), describe(types));
  chunk.append_to(subtrees_, shape, form, reducer_for(form, types), settings_.skipna, options);
}

void Accumulation::update(const Exprs& operands, const Join& join, const RunOptions& options) {
  check_update_options(options);
  if (options.where || options.weights) {
    fail(value, "where or weights is given; expected neither with a join");
  }
  check_operand_count(operands.size());
  const Trace& trace = Trace::of(join);
  const Fusion fusion(operands, "update");
  Chunk chunk(fusion, fusion.arguments_of(operands), subtrees_.axes(), settings_.threads);
  Problem& problem = chunk.problem();
  problem.folds = folds_of(operands, trace);
  problem.join = trace.program;
  const ChunkForm form(fusion.shape(), subtrees_.axes(), describe(operands, trace));
  std::shared_ptr<const Joiner> joiner = subtrees_.joiner();
  if (!joiner) {
    static_cast<void>(finishing(problem.folds));
    joiner = std::make_shared<const TypedReducer>(problem, ChunkTypes{}, trace.scalars);
  }
  chunk.append_to(subtrees_, fusion.shape(), form, joiner, false, options);
}

void Accumulation::expect(const Dims& shape, const ChunkTypes& types) {
  const ChunkForm form(shape, subtrees_.axes(), describe(types));
  subtrees_.append(form.shape, form, reducer_for(form, types), {}, nullptr);
}

std::shared_ptr<const Joiner> Accumulation::reducer_for(const ChunkForm& form,
                                                        const ChunkTypes& types) const {
  if (subtrees_.joiner()) return subtrees_.joiner();
  const Options options = options_for(types);
  Problem problem;
  problem.outputs = form.outputs;
  problem.wrapping = choose_wrapping(types.values, options);
  for (const Request& request : settings_.requests) {
    problem.folds.push_back(with_range_safety(choose_fold(request, types.values, 1, options)));
  }
  static_cast<void>(finishing(problem.folds));  // refuses initial values that do not suit
  return std::make_shared<const TypedReducer>(problem, types);
}

// Those of a single call, as far as they decide types.
Options Accumulation::options_for(const ChunkTypes& types) const {
  Options options{.skipna = settings_.skipna, .ord = settings_.ord};
  if (types.has_where) options.where = View::from_bytes(this, DType::boolean, {});
  if (types.weights) options.weights = View::from_bytes(this, *types.weights, {});
  return options;
}

std::vector<Destination> Accumulation::finishing(const std::vector<Fold>& folds) const {
  const std::vector<Scalar>& initial = settings_.join_initial;
  if (!initial.empty() && initial.size() != folds.size()) {
    fail(value, initial.size(), " initial values are given; expected none, or ", folds.size(),
         ", one for each operand");
  }
  std::vector<Destination> destinations(folds.size());
  for (std::size_t i = 0; i < folds.size(); ++i) {
    destinations[i].parameters.correction = settings_.correction;
    std::optional<Scalar> own;
    if (!settings_.requests.empty()) own = settings_.requests[i].initial;
    if (!initial.empty()) own = initial[i];
    if (own) set_initial(own->view(), folds[i], Device::cpu(), destinations[i]);
  }
  return destinations;
}

const TypedReducer& Accumulation::reducer() const {
  return static_cast<const TypedReducer&>(*subtrees_.joiner());
}

Dims Accumulation::result_shape() const {
  return subtrees_.known_form().result_shape(settings_.keepdims);
}

std::vector<Fold> Accumulation::result_folds(const Retype& retype) const {
  const int64 row_length = subtrees_.known_form().row_length;
  const int64 end = subtrees_.stop() > subtrees_.start() ? subtrees_.stop() * row_length : 0;
  if (settings_.requests.empty()) {
    if (end == 0 && settings_.join_initial.empty()) {
      fail(value, "the reduced axes have 0 elements, so there is nothing to join; expected at",
           " least 1, or initial values");
    }
    return reducer().folds;
  }
  const ChunkTypes& types = reducer().types;
  const Options options = options_for(types);
  Options typing = options;
  if (types.has_weak_weights && !is_integral(types.values)) typing.weights.reset();
  std::vector<Fold> folds = reducer().folds;
  for (std::size_t i = 0; i < folds.size(); ++i) {
    Request request = settings_.requests[i];
    if (!request.dtype) {
      const DType natural = choose_fold(request, types.values, 1, typing).result;
      request.dtype = retype ? retype(request.stat, natural, types.values,
                                      typing.weights ? types.weights : std::nullopt)
                             : natural;
    }
    folds[i].result = choose_fold(request, types.values, end, options).result;
  }
  return folds;
}

void Accumulation::finish(const std::vector<Fold>& folds, std::span<const View> outs) const {
  const ChunkForm& form = subtrees_.known_form();
  std::vector<Destination> destinations = finishing(folds);
  if (form.outputs == 0) return;
  for (std::size_t i = 0; i < folds.size(); ++i) {
    destinations[i].data = static_cast<std::byte*>(outs[i].mutable_data());
    destinations[i].walk.append({form.outputs, static_cast<int64>(size_of(folds[i].result))});
  }
  Problem problem = reducer().states;
  problem.device = subtrees_.place().device;
  problem.folds = folds;
  const Call call = reducer().call_for(destinations, subtrees_.place().stream);
  subtrees_.use_whole([&](const char* buffer) {
    state_backend(problem)->finish(call, buffer, subtrees_.start() * form.row_length,
                                   (subtrees_.stop() - subtrees_.start()) * form.row_length);
  });
}

}  // namespace axfold::detail
