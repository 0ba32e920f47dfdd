#include "client/tensor.h"

#include <cstdlib>

#include "client/shared_buffer.h"
#include "client/tensor_state.h"
#include "core/copy.h"
#include "core/errors.h"

namespace tensord {
namespace internal {

Tensor MakeTensor(Storage storage, TensorInfo info) {
  info.Lock();
  std::string signature = info.Signature();
  return Tensor(std::make_shared<const TensorState>(
      TensorState{std::move(storage), std::move(info), std::move(signature)}));
}

StatusOr<Tensor> MakePrivateTensor(const TensorInfo& info) {
  const std::shared_ptr<void> memory(std::calloc(info.total_size() + 1, 1), std::free);
  if (memory == nullptr)
    return Error(StatusCode::kResourceExhausted, "cannot allocate %d bytes for %s",
                 info.total_size(), info.ToString());
  return MakeTensor({.memory = static_cast<std::byte*>(memory.get()), .owner = memory}, info);
}

}  // namespace internal

Tensor Tensor::Borrow(void* memory, TensorInfo info) {
  return internal::MakeTensor({.memory = static_cast<std::byte*>(memory)}, std::move(info));
}

Tensor Tensor::Borrow(const void* memory, TensorInfo info) {
  return internal::MakeTensor(
      {.memory = static_cast<std::byte*>(const_cast<void*>(memory)), .read_only = true},
      std::move(info));
}

StatusOr<Tensor> Tensor::Import(int fd) {
  TD_ASSIGN_OR_RETURN(const auto buffer, internal::SharedBuffer::Import(fd));
  TD_ASSIGN_OR_RETURN(TensorInfo info, TensorInfo::Dense(DType::kU8, {buffer->size()}));
  const auto allocation =
      std::make_shared<const internal::Allocation>(internal::Allocation::Options{
          .buffer = buffer, .size = buffer->size(), .dense_size = buffer->size()});
  return internal::MakeTensor({.memory = allocation->memory(),
                               .read_only = !buffer->writable(),
                               .owner = allocation,
                               .allocation = allocation.get()},
                              std::move(info));
}

StatusOr<Tensor::Place> Tensor::Export() const {
  const internal::Allocation* allocation = state_->storage.allocation;
  if (allocation == nullptr)
    return InvalidArgument(
        "the tensor is not in shared memory; it must come from a local daemon's client");
  TD_ASSIGN_OR_RETURN(const int fd, allocation->Export(info()));
  return Place{fd, 0};
}

Tensor::Tensor() : Tensor(internal::MakeTensor({}, *TensorInfo::Dense(DType::kF32, {0}))) {}

const TensorInfo& Tensor::info() const { return state_->info; }

std::byte* Tensor::memory() const { return state_->storage.memory; }

bool Tensor::is_writable() const { return !state_->storage.read_only; }

Status Tensor::CheckDense(DType dtype) const {
  if (info().dtype() != dtype)
    return InvalidArgument("the tensor is %s, not %s", info().ToString(), DTypeName(dtype));
  if (!info().is_dense())
    return InvalidArgument("%s has gaps or reordered axes; use data() with its strides",
                           info().ToString());
  return {};
}

StatusOr<Tensor> Tensor::View(const StatusOr<TensorInfo>& view) const {
  TD_RETURN_IF_ERROR(view.status());
  if (view->total_size() > info().total_size()) {
    return InvalidArgument("the view %s spans %d bytes; the tensor has %d", view->ToString(),
                           view->total_size(), info().total_size());
  }
  return internal::MakeTensor(state_->storage, *view);
}

Status Tensor::CopyFrom(const Tensor& source) const {
  const TensorInfo& from = source.info();
  if (from.dtype() != info().dtype() || from.shape() != info().shape() ||
      from.channels() != info().channels() || from.is_dynamic()) {
    return InvalidArgument("cannot copy %s into %s; they must match, with no dynamic dimension",
                           from.ToString(), info().ToString());
  }
  if (state_->storage.read_only)
    return InvalidArgument(
        "the tensor is read-only, or was borrowed from a const pointer, and cannot be written");
  using internal::Allocation;
  TD_ASSIGN_OR_RETURN(const auto reading,
                      Allocation::AccessByCpu(source.state_->storage.allocation));
  TD_ASSIGN_OR_RETURN(const auto writing, Allocation::AccessByCpu(state_->storage.allocation));
  CopyTensor(from, source.memory(), info(), memory());
  return {};
}

}  // namespace tensord
