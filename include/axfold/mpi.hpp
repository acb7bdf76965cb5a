// Reductions of an array that ranks share along its first reduced axis, in rank order. Shares may
// be uneven or empty, and on any device. The bits are those of a single call on the whole.
//
// This header is the whole component: link to axfold::mpi, or to MPI and axfold. Every rank of the
// communicator makes the same call. If one has bad input, or two disagree, all of them throw.
#pragma once

#include <mpi.h>

#include <optional>
#include <string>
#include <vector>

#include "axfold/accumulator.hpp"
#include "axfold/detail/host/ranks.hpp"
#include "axfold/error.hpp"
#include "axfold/fold_accumulator.hpp"

namespace axfold {
namespace detail {

class MpiRanks final : public Ranks {
 public:
  explicit MpiRanks(MPI_Comm communicator) : communicator_(communicator) {
    int has_started = 0;
    int has_ended = 0;
    check(MPI_Initialized(&has_started));
    check(MPI_Finalized(&has_ended));
    if (has_started == 0 || has_ended != 0) {
      throw Error(Error::Kind::value,
                  "mpi: MPI is not running; expected a call between MPI_Init and MPI_Finalize");
    }
    int is_between_groups = 0;
    if (communicator != MPI_COMM_NULL) check(MPI_Comm_test_inter(communicator, &is_between_groups));
    if (communicator == MPI_COMM_NULL || is_between_groups != 0) {
      throw Error(Error::Kind::value,
                  "mpi: the communicator is null or between groups; expected an intracommunicator");
    }
    check(MPI_Comm_rank(communicator, &rank));
    check(MPI_Comm_size(communicator, &size));
  }

  std::vector<std::int64_t> gather(std::int64_t number) override {
    std::vector<std::int64_t> all(static_cast<std::size_t>(size));
    check(MPI_Allgather(&number, 1, MPI_INT64_T, all.data(), 1, MPI_INT64_T, communicator_));
    return all;
  }

  void reduce(std::span<const char> own, std::span<char> all, const Combine& combine,
              std::optional<int> root) override {
    // A buffer is one element, so that MPI cannot split it. Its type carries the function.
    Handles handles;
    check(MPI_Type_contiguous(kUnitBytes, MPI_BYTE, &handles.unit));
    check(MPI_Type_contiguous(static_cast<int>(own.size() / kUnitBytes), handles.unit,
                              &handles.buffer));
    check(MPI_Type_commit(&handles.buffer));
    check(MPI_Type_set_attr(handles.buffer, combine_key(), const_cast<Combine*>(&combine)));
    check(MPI_Op_create(apply, /*commute=*/0, &handles.operation));
    check(root ? MPI_Reduce(own.data(), all.data(), 1, handles.buffer, handles.operation, *root,
                            communicator_)
               : MPI_Allreduce(own.data(), all.data(), 1, handles.buffer, handles.operation,
                               communicator_));
  }

 private:
  struct Handles {
    Handles() = default;
    Handles(const Handles&) = delete;
    Handles& operator=(const Handles&) = delete;
    ~Handles() {
      if (operation != MPI_OP_NULL) MPI_Op_free(&operation);
      if (buffer != MPI_DATATYPE_NULL) MPI_Type_free(&buffer);
      if (unit != MPI_DATATYPE_NULL) MPI_Type_free(&unit);
    }

    MPI_Datatype unit = MPI_DATATYPE_NULL;
    MPI_Datatype buffer = MPI_DATATYPE_NULL;
    MPI_Op operation = MPI_OP_NULL;
  };

  static void check(int status) {
    if (status == MPI_SUCCESS) return;
    char message[MPI_MAX_ERROR_STRING] = {};
    int length = 0;
    MPI_Error_string(status, message, &length);
    throw Error(Error::Kind::device, std::string("mpi: MPI failed: ") + message);
  }

  static int combine_key() {
    static const int key = [] {
      int made = MPI_KEYVAL_INVALID;
      check(MPI_Type_create_keyval(MPI_TYPE_NULL_COPY_FN, MPI_TYPE_NULL_DELETE_FN, &made, nullptr));
      return made;
    }();
    return key;
  }

  // NOLINTNEXTLINE(readability-non-const-parameter): the signature is MPI's
  static void apply(void* left, void* right, int* count, MPI_Datatype* type) {
    if (*count == 0) return;
    Combine* combine = nullptr;
    int is_found = 0;
    MPI_Type_get_attr(*type, combine_key(), static_cast<void*>(&combine), &is_found);
    (*combine)(static_cast<const char*>(left), static_cast<char*>(right));
  }

  MPI_Comm communicator_;
};

// Gives no results on ranks other than the root.
template <class Make, class Update>
auto reduce_shares(MPI_Comm communicator, std::optional<int> root, const Make& make,
                   const Update& update) {
  MpiRanks ranks(communicator);
  std::optional<decltype(make())> accumulator;
  std::optional<decltype(accumulator->results())> results;
  const auto fold_share = [&](const Subtrees::Locate& locate) -> Subtrees& {
    Subtrees& subtrees = detail::subtrees_of(accumulator.emplace(make()));
    subtrees.locate_by(locate);
    update(*accumulator);
    return subtrees;
  };
  detail::reduce_across(ranks, root, fold_share, [&] { results = accumulator->results(); });
  return results;
}

template <class Share>
concept ArrayOrExpr = std::derived_from<Share, View> || std::same_as<Share, Expr>;

template <ArrayOrExpr Share>
auto reduce_statistics(MPI_Comm communicator, std::optional<int> root, const Share& share,
                       const std::vector<Request>& requests, const Options& options) {
  const auto make = [&] {
    Options settings = options;
    settings.where = settings.weights = std::nullopt;
    return Accumulator(requests, settings);
  };
  return detail::reduce_shares(communicator, root, make, [&](Accumulator& accumulator) {
    accumulator.update(share, {.stream = options.stream,
                               .where = options.where,
                               .weights = options.weights,
                               .executor = options.executor});
  });
}

inline auto reduce_joined(MPI_Comm communicator, std::optional<int> root, const Exprs& shares,
                          const Join& join, const ReduceOptions& options) {
  const auto make = [&] { return Accumulator(join, options); };
  return detail::reduce_shares(communicator, root, make, [&](Accumulator& accumulator) {
    accumulator.update(shares, {.stream = options.stream, .executor = options.executor});
  });
}

template <class Input, class Reducer>
static auto reduce_folded(MPI_Comm communicator, std::optional<int> root, const Input& share,
                          const Reducer& reducer, const FoldOptions& options) {
  const auto make = [&] { return axfold::fold_accumulator<ElementOf<Input>>(reducer, options); };
  return detail::reduce_shares(communicator, root, make, [&](auto& accumulator) {
    accumulator.update(share, {.stream = options.stream, .executor = options.executor});
  });
}

}  // namespace detail

// The arguments after the communicator are those of `compute`, `stats`, `reduce` and `fold`,
// without `out` or a workspace. `where` and `weights` go with the rank's share.
namespace mpi {

template <detail::ArrayOrExpr Share>
Array allreduce(MPI_Comm communicator, Stat stat, const Share& share, const Options& options = {}) {
  return detail::reduce_statistics(communicator, {}, share, {stat}, options).value().front();
}

template <detail::ArrayOrExpr Share>
std::vector<Array> allreduce(MPI_Comm communicator, const Share& share,
                             const std::vector<Request>& requests, const Options& options = {}) {
  return detail::reduce_statistics(communicator, {}, share, requests, options).value();
}

inline std::vector<Array> allreduce(MPI_Comm communicator, const Exprs& shares, const Join& join,
                                    const ReduceOptions& options = {}) {
  return detail::reduce_joined(communicator, {}, shares, join, options).value();
}

template <detail::FoldInput Input, class Reducer>
static auto allreduce(MPI_Comm communicator, const Input& share, const Reducer& reducer,
                      const FoldOptions& options = {}) {
  return detail::reduce_folded(communicator, {}, share, reducer, options).value();
}

// The same, as a std::optional that has a value on the root alone.
template <detail::ArrayOrExpr Share>
std::optional<Array> reduce(MPI_Comm communicator, int root, Stat stat, const Share& share,
                            const Options& options = {}) {
  const auto results = detail::reduce_statistics(communicator, root, share, {stat}, options);
  return results ? std::optional(results->front()) : std::nullopt;
}

template <detail::ArrayOrExpr Share>
std::optional<std::vector<Array>> reduce(MPI_Comm communicator, int root, const Share& share,
                                         const std::vector<Request>& requests,
                                         const Options& options = {}) {
  return detail::reduce_statistics(communicator, root, share, requests, options);
}

inline std::optional<std::vector<Array>> reduce(MPI_Comm communicator, int root,
                                                const Exprs& shares, const Join& join,
                                                const ReduceOptions& options = {}) {
  return detail::reduce_joined(communicator, root, shares, join, options);
}

template <detail::FoldInput Input, class Reducer>
static auto reduce(MPI_Comm communicator, int root, const Input& share, const Reducer& reducer,
                   const FoldOptions& options = {}) {
  return detail::reduce_folded(communicator, root, share, reducer, options);
}

}  // namespace mpi
}  // namespace axfold
