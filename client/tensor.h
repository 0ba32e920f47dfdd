// A Tensor is a handle to memory and its description: what applications give to a run, and get
// back. Client::Allocate, Borrow and Import make one. Copies and views share the memory, which
// lives as long as any of them does, even after the Client has gone. Any thread may use a handle,
// but nothing synchronizes access to the elements.
#ifndef TENSORD_CLIENT_TENSOR_H_
#define TENSORD_CLIENT_TENSOR_H_

#include <cstddef>
#include <memory>
#include <span>

#include "core/status.h"
#include "core/tensor_info.h"

namespace tensord {

namespace internal {
struct TensorState;
}

class Tensor {
 public:
  // Memory that the caller owns, such as a cv::Mat's or a vector's, and keeps valid while a run
  // uses it. It reaches the daemon by one copy. A const pointer serves for inputs alone.
  static Tensor Borrow(void* memory, TensorInfo info);
  static Tensor Borrow(const void* memory, TensorInfo info);

  // All of a dma-buf, or of a memfd that another process has exported, as u8. The caller keeps
  // `fd`. Import each of a camera's buffers once, and take its planes with View.
  static StatusOr<Tensor> Import(int fd);

  // An empty f32[0].
  Tensor();
  explicit Tensor(std::shared_ptr<const internal::TensorState> state) : state_(std::move(state)) {}

  const TensorInfo& info() const;
  // The start of the memory, from which info().OffsetOf counts.
  std::byte* memory() const;
  bool is_writable() const;
  // Element [0, ..., 0].
  template <typename T>
  T* data() const {
    return reinterpret_cast<T*>(memory() + info().offset());
  }
  // Every value. Throws StatusError unless the tensor is dense and T is its type.
  template <typename T>
  std::span<T> values() const {
    CheckDense(kDTypeOf<T>).OrThrow();
    return {data<T>(), static_cast<size_t>(info().dense_size()) / sizeof(T)};
  }

  // The same memory under another description, such as info().Crop(region), which must lie within
  // this tensor's total size.
  StatusOr<Tensor> View(const StatusOr<TensorInfo>& view) const;
  // Copies every element from a tensor of the same type and shape that does not overlap this.
  Status CopyFrom(const Tensor& source) const;

  // Where memory() lies in a memfd that holds nothing else, for another process to Import. The
  // descriptor lasts as long as the tensor. A view that leaves out any element is refused.
  //
  // The first call may move the pages, though not their address, so nothing may write to the
  // tensor meanwhile: FailedPrecondition if a run does.
  struct Place {
    int fd;
    int64_t offset;
  };
  StatusOr<Place> Export() const;

  const internal::TensorState& state() const { return *state_; }

 private:
  Status CheckDense(DType dtype) const;

  std::shared_ptr<const internal::TensorState> state_;
};

}  // namespace tensord

#endif  // TENSORD_CLIENT_TENSOR_H_
