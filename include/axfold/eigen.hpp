// Views of Eigen's matrices and tensors, and reductions on its thread pool. Needs Eigen 3.4.
#pragma once

#include <Eigen/Core>
#include <functional>
#include <type_traits>
#include <unsupported/Eigen/CXX11/ThreadPool>
#include <utility>

#include "axfold/executor.hpp"
#include "axfold/floats.hpp"
#include "axfold/view.hpp"

namespace axfold {
namespace detail {

template <class Derived>
void take_dense(const Eigen::DenseBase<Derived>& matrix);

template <class T>
concept EigenMatrix = requires(const T& x) { detail::take_dense(x); };

template <class T>
concept EigenTensor = requires(const T& x) {
  T::NumIndices;
  T::Layout;
  x.data();
  x.dimensions();
};

template <class Derived>
void take_owner(const Eigen::PlainObjectBase<Derived>* matrix);

// A constant Ref holds a copy of what it cannot point to.
template <class Plain, int kOptions, class Stride>
void take_owner(const Eigen::Ref<const Plain, kOptions, Stride>* ref);

// Of the tensors, only maps have a StoragePointerType.
template <class T>
concept EigenOwner = requires(const T* x) { detail::take_owner(x); } ||
                     (EigenTensor<T> && !requires { typename T::StoragePointerType; });

// T as a forwarding reference deduces it.
template <class T>
concept TemporaryOwner = !std::is_lvalue_reference_v<T> && EigenOwner<std::remove_cvref_t<T>>;

// Eigen's narrow floats have the bits of axfold's.
template <class T>
auto* as_axfold_type(T* data) {
  using Plain = std::remove_const_t<T>;
  using Same =
      If<kSame<Plain, Eigen::half>, float16, If<kSame<Plain, Eigen::bfloat16>, bfloat16, Plain>>;
  return reinterpret_cast<If<std::is_const_v<T>, const Same, Same>*>(data);
}

}  // namespace detail

// A matrix, array, map, block or transpose, in either layout. Axis 0 counts rows and axis 1
// columns. A type that has one row or one column is a vector, of rank 1.
template <class Matrix>
  requires detail::EigenMatrix<std::remove_cvref_t<Matrix>> && (!detail::TemporaryOwner<Matrix>)
View view_of(Matrix&& matrix, Device device = Device::cpu()) {
  static_assert((std::remove_cvref_t<Matrix>::Flags & Eigen::DirectAccessBit) != 0,
                "axfold: this Eigen expression is not in memory; assign it to a matrix first");
  auto& x = matrix.derived();
  auto* const data = detail::as_axfold_type(x.data());
  if constexpr (std::remove_cvref_t<Matrix>::IsVectorAtCompileTime) {
    return {data, {x.size()}, {x.innerStride()}, device};
  } else {
    return {data, {x.rows(), x.cols()}, {x.rowStride(), x.colStride()}, device};
  }
}

// A Tensor, TensorFixedSize or TensorMap, in either layout, with Eigen's axis numbers.
template <class Tensor>
  requires detail::EigenTensor<std::remove_cvref_t<Tensor>> && (!detail::TemporaryOwner<Tensor>)
View view_of(Tensor&& tensor, Device device = Device::cpu()) {
  using Plain = std::remove_cvref_t<Tensor>;
  constexpr int kRank = static_cast<int>(Plain::NumIndices);
  constexpr bool kRowMajor = static_cast<int>(Plain::Layout) == Eigen::RowMajor;
  Dims outermost_first;
  if constexpr (kRank > 0) {
    for (int i = 0; i < kRank; ++i) {
      outermost_first.push_back(tensor.dimension(kRowMajor ? i : kRank - 1 - i));
    }
  }
  const View view(detail::as_axfold_type(tensor.data()), outermost_first, device);
  return kRowMajor ? view : view.transposed();
}

template <detail::TemporaryOwner Owner>
View view_of(Owner&&, Device = Device::cpu()) = delete;  // The view would dangle: use a variable.

// For a ThreadPoolDevice, pass *device.getPool(). A reduction may be called from inside the pool.
class EigenExecutor final : public Executor {
 public:
  explicit EigenExecutor(Eigen::ThreadPoolInterface& pool) : pool_(pool) {}

  [[nodiscard]] int threads() const override { return pool_.NumThreads(); }
  void submit(std::function<void()> task) override { pool_.Schedule(std::move(task)); }

 private:
  Eigen::ThreadPoolInterface& pool_;
};

}  // namespace axfold
