// What a Tensor handle points to, kept out of the public header. The client's own code makes
// tensors with these functions, and Run and PendingCall look here for a tensor's Allocation. A
// TensorState never changes once it is made, so any thread may read it.
#ifndef TENSORD_CLIENT_TENSOR_STATE_H_
#define TENSORD_CLIENT_TENSOR_STATE_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

#include "client/allocation.h"
#include "client/tensor.h"

namespace tensord::internal {

struct Storage {
  std::byte* memory = nullptr;
  bool read_only = false;
  std::shared_ptr<const void> owner;       // Null for borrowed memory.
  const Allocation* allocation = nullptr;  // For shared memory: the same object as `owner`.
};

struct TensorState {
  Storage storage;
  TensorInfo info;
  std::string signature;  // info.Signature(), kept because Channel::Bind needs it on each run.
};

Tensor MakeTensor(Storage storage, TensorInfo info);

// In this process's own memory, zeroed.
StatusOr<Tensor> MakePrivateTensor(const TensorInfo& info);

}  // namespace tensord::internal

#endif  // TENSORD_CLIENT_TENSOR_STATE_H_
