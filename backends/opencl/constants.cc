#include "backends/opencl/constants.h"

#include <algorithm>
#include <atomic>

#include "backends/opencl/command_queue.h"
#include "core/errors.h"
#include "kernels/base/digest.h"

namespace tensord {
namespace {

// An upload goes in pieces of this size, so that the transfers of runs can go between them.
constexpr int64_t kPieceBytes = int64_t{4} << 20;
// A smaller constant is not worth a queue of its own, or using in place: it is copied when its
// buffer is created.
constexpr int64_t kLargeBytes = int64_t{32} << 10;

std::string NewName() {
  static std::atomic<int64_t> count = 0;
  return absl::StrFormat("opencl %d ", ++count);
}

}  // namespace

GpuConstants::GpuConstants(cl_context context, const ClFacts& facts, const HostAccess& access)
    : context_(context), facts_(facts), access_(access), name_(NewName()) {}

StatusOr<GpuConstantPtr> GpuConstants::Get(const ConstantPtr& constant, const Weights& payer) {
  TD_RETURN_IF_ERROR(CheckSize(constant->size()));
  const std::string key = name_ + constant->digest();
  return FindOrMake(key, [&]() -> StatusOr<GpuConstantPtr> {
    if (GpuConstantPtr same = InPlace(constant)) return same;
    return payer.Share<GpuConstant>(key, constant->size(), [&] { return Upload(*constant); });
  });
}

StatusOr<GpuConstantPtr> GpuConstants::Get(const GpuPacked& packed, const Weights& payer) {
  TD_RETURN_IF_ERROR(CheckSize(packed.size));
  const std::string key = name_ + Digest({"packed", packed.key});
  const auto pack = [&]() -> StatusOr<GpuConstantPtr> {
    TD_ASSIGN_OR_RETURN(const ConstantPtr bytes, Weights().Derive(key, packed.size, packed.fill));
    if (GpuConstantPtr same = InPlace(bytes)) return same;
    return Upload(*bytes);
  };
  return FindOrMake(key, [&] { return payer.Share<GpuConstant>(key, packed.size, pack); });
}

StatusOr<GpuConstantPtr> GpuConstants::FindOrMake(const std::string& key, const Make& make) {
  const auto make_any = [&]() -> StatusOr<WeightStore::Held> {
    TD_ASSIGN_OR_RETURN(GpuConstantPtr made, make());
    return WeightStore::Held(std::move(made));
  };
  TD_ASSIGN_OR_RETURN(WeightStore::Held held, store_.FindOrMake(key, make_any));
  return std::static_pointer_cast<const GpuConstant>(std::move(held));
}

Status GpuConstants::CheckSize(int64_t size) const {
  if (size <= facts_.max_allocation - kSlackBytes) return {};
  return Error(StatusCode::kResourceExhausted,
               "the weights need an OpenCL buffer of %d bytes; the device allows %d", size,
               facts_.max_allocation);
}

GpuConstantPtr GpuConstants::InPlace(const ConstantPtr& constant) const {
  if (constant->size() < kLargeBytes ||
      reinterpret_cast<uintptr_t>(constant->data()) % PageSize() != 0) {
    return nullptr;
  }
  std::shared_ptr<void> pin = constant->Pin();
  if (constant->is_in_file()) return nullptr;
  ClMem buffer = access_.Wrap(const_cast<std::byte*>(constant->data()),
                              constant->size() + kSlackBytes, /*writable=*/false);
  if (buffer == nullptr) return nullptr;
  return std::make_shared<const GpuConstant>(
      GpuConstant{constant, std::move(pin), std::move(buffer)});
}

StatusOr<GpuConstantPtr> GpuConstants::Upload(const Constant& constant) const {
  const int64_t size = constant.size() + kSlackBytes;
  GpuConstant copy;
  if (size < kLargeBytes) {
    TD_ASSIGN_OR_RETURN(copy.buffer, TD_CL_CREATE(ClMem, clCreateBuffer, context_,
                                                  CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR, size,
                                                  const_cast<std::byte*>(constant.data())));
    return std::make_shared<const GpuConstant>(std::move(copy));
  }
  // Given the bytes at creation, a driver may keep them on the host until a kernel needs them.
  TD_ASSIGN_OR_RETURN(
      copy.buffer, TD_CL_CREATE(ClMem, clCreateBuffer, context_, CL_MEM_READ_ONLY, size, nullptr));
  TD_ASSIGN_OR_RETURN(CommandQueue queue, CommandQueue::Create(context_, facts_.device));
  for (int64_t at = 0; at < size; at += kPieceBytes) {
    TD_CL(clEnqueueWriteBuffer, queue.get(), copy.buffer.get(), CL_TRUE, at,
          std::min(kPieceBytes, size - at), constant.data() + at, 0, nullptr, queue.NewEvent());
  }
  TD_RETURN_IF_ERROR(queue.Finish());
  return std::make_shared<const GpuConstant>(std::move(copy));
}

}  // namespace tensord
