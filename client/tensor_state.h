#ifndef TENSORD_CLIENT_TENSOR_STATE_H_
#define TENSORD_CLIENT_TENSOR_STATE_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

#include "client/tensor.h"

namespace tensord::internal {

class SharedBuffer;

// A block of shared memory, for as long as tensors use it.
struct Loan {
  const SharedBuffer* buffer = nullptr;
  int64_t offset = 0;
  // Set once a GPU that hangs has been left with it. It is then never used again.
  mutable std::atomic<bool> retired = false;
  mutable std::atomic<bool> exported = false;  // Another process may use it for longer than this.
};

struct Storage {
  std::byte* memory = nullptr;
  bool read_only = false;
  std::shared_ptr<const void> owner;  // Null for borrowed memory.
  const Loan* loan = nullptr;         // For shared memory. It is the owner.
};

struct TensorState {
  Storage storage;
  TensorInfo info;
  std::string signature;  // Of `info`, made once.
};

Tensor MakeTensor(Storage storage, TensorInfo info);

// In this process's own memory, zeroed.
StatusOr<Tensor> MakePrivateTensor(const TensorInfo& info);

}  // namespace tensord::internal

#endif  // TENSORD_CLIENT_TENSOR_STATE_H_
