// An Accumulator's insides, which Python uses too. Errors do not name the operation.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "axfold/detail/host/subtrees.hpp"
#include "axfold/expr_reduce.hpp"
#include "axfold/options.hpp"
#include "plan/problem.hpp"
#include "plan/states.hpp"

namespace axfold::detail {

// What is chosen before any chunk. Initial values are on the CPU, and its own.
struct AccumulatorSettings {
  std::vector<Request> requests;  // each with its dtype and initial value; none for a join
  std::vector<Scalar> join_initial = {};
  bool is_list = false;  // whether even one request came in a list
  bool keepdims = false;
  bool skipna = false;
  double correction = 0;
  double ord = 2;
  int threads = 0;
};

AccumulatorSettings settings_of(std::vector<Request> requests, bool is_list,
                                const Options& options);
AccumulatorSettings settings_of(const ReduceOptions& options);

// All of them that can change a result.
std::string describe(const AccumulatorSettings& settings);

// The types in a statistic's chunks.
struct ChunkTypes {
  DType values;
  bool has_where = false;
  std::optional<DType> weights = std::nullopt;
  bool has_weak_weights = false;  // a Python number, which leaves the result's type alone
};

// What the first chunk settles.
class TypedReducer final : public Joiner {
 public:
  TypedReducer(const Problem& chunk, ChunkTypes chunk_types, std::vector<ScalarSlot> scalars = {});

  [[nodiscard]] std::int64_t buffer_bytes() const override { return layout.bytes; }
  void join(const Chain& chain, char* to, Place place) const override;
  [[nodiscard]] Call call_for(std::span<const Destination> outputs, Stream stream) const {
    return {.inputs = {}, .outputs = outputs, .stream = stream, .join_scalars = join_scalars};
  }

  Problem states;  // for a join, with states as results
  StateBufferLayout layout;
  ChunkTypes types;
  std::vector<ScalarSlot> join_scalars;
  std::vector<Fold> folds;
};

class Accumulation {
 public:
  // What an array library gives where axfold by itself would give `natural`.
  using Retype =
      std::function<DType(Stat stat, DType natural, DType input, std::optional<DType> weights)>;

  Accumulation(std::vector<Request> requests, bool is_list, const Options& options,
               std::int64_t start);
  Accumulation(const ReduceOptions& options, std::int64_t start);

  void update(const View& chunk, const RunOptions& options, bool has_weak_weights = false);
  void update(const Expr& chunk, const RunOptions& options, bool has_weak_weights = false);
  void update(const Exprs& operands, const Join& join, const RunOptions& options);

  // One for each result. Throws if there is none yet.
  [[nodiscard]] std::vector<Fold> result_folds(const Retype& retype = nullptr) const;
  [[nodiscard]] Dims result_shape() const;
  // `outs` are contiguous, where the states are, and of those shapes and types.
  void finish(const std::vector<Fold>& folds, std::span<const View> outs) const;

  [[nodiscard]] std::string to_bytes() const;
  static Accumulation from_bytes(std::string_view bytes);

  [[nodiscard]] const AccumulatorSettings& settings() const { return settings_; }
  [[nodiscard]] Subtrees& subtrees() { return subtrees_; }
  [[nodiscard]] const Subtrees& subtrees() const { return subtrees_; }

 private:
  class Chunk;

  void update_statistics(Chunk& chunk, const Dims& shape, DType dtype, const RunOptions& options,
                         bool has_weak_weights);
  // Takes no rows, but the form of chunks of this shape and these types.
  void expect(const Dims& shape, const ChunkTypes& types);
  [[nodiscard]] std::shared_ptr<const Joiner> reducer_for(const ChunkForm& form,
                                                          const ChunkTypes& types) const;
  [[nodiscard]] Options options_for(const ChunkTypes& types) const;
  [[nodiscard]] std::vector<Destination> finishing(const std::vector<Fold>& folds) const;
  [[nodiscard]] const TypedReducer& reducer() const;

  AccumulatorSettings settings_;
  Subtrees subtrees_;
};

}  // namespace axfold::detail
