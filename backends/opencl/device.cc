#include "backends/opencl/device.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "core/errors.h"
#include "core/files.h"

namespace tensord {
namespace {

// How many large frames are kept. Two batches that take turns should not allocate each time.
constexpr int kLargeFrames = 2;
// The kernels in f16 keep their totals in local memory.
constexpr int64_t kHalfLocalBytes = int64_t{16} << 10;

bool IsLarge(const std::unique_ptr<GpuFrame>& frame) {
  return frame->inputs.capacity() + frame->outputs.capacity() + frame->work.capacity() > int64_t{4}
                                                                                             << 20;
}

}  // namespace

GpuDevice::GpuDevice(const Options& options, ClFacts facts, ClContext context, CommandQueue queue)
    : facts_(std::move(facts)),
      maps_staging_(facts_.unified_memory && options.zero_copy),
      context_(std::move(context)),
      queue_(std::move(queue)),
      programs_(context_.get(), facts_, options.cache_directory),
      host_access_(context_.get(), facts_, HostAccess::Way::kNone),
      constants_(context_.get(), facts_, host_access_) {
  // Half the local memory is left to the driver, which may keep arguments there.
  const int64_t most = std::min({options.max_group_size, facts_.max_group_size,
                                 facts_.local_memory / (2 * kLocalBytesPerItem)});
  limits_.max_group_size =
      static_cast<int64_t>(std::bit_floor<uint64_t>(std::max<int64_t>(most, 1)));
  limits_.tuned_group_size = limits_.max_group_size;
  limits_.compute_units = facts_.compute_units;
  limits_.fast_local_bytes = facts_.local_memory_is_fast ? facts_.local_memory : 0;
  limits_.has_half = facts_.has_half && facts_.local_memory >= kHalfLocalBytes;
  limits_.has_long = facts_.has_long;
}

GpuDevice::~GpuDevice() {
  frames_.clear();
  (void)queue_.Finish();
}

StatusOr<std::unique_ptr<GpuDevice>> GpuDevice::Open(const Options& options,
                                                     std::vector<PassedOver>& passed) {
  std::unique_ptr<GpuDevice> chosen;
  for (const ClFacts& facts : RankClDevices(ListClDevices(passed), options.name, passed)) {
    if (chosen != nullptr) {
      const bool same_type = facts.type_name == chosen->facts().type_name;
      passed.push_back({facts.name, same_type ? "another device of its type was listed first"
                                              : "its type is " + facts.type_name + ", and " +
                                                    chosen->facts().type_name + " is preferred"});
    } else if (StatusOr<std::unique_ptr<GpuDevice>> device = OpenOne(options, facts); device.ok()) {
      chosen = *std::move(device);
    } else {
      passed.push_back({facts.name, device.status().message()});
    }
  }
  if (chosen != nullptr) return chosen;
  std::string reasons;
  for (const auto& [name, reason] : passed)
    reasons += (reasons.empty() ? "" : "; ") + name + ": " + reason;
  return Error(StatusCode::kFailedPrecondition, "there is no OpenCL device (%s)", reasons);
}

StatusOr<std::unique_ptr<GpuDevice>> GpuDevice::OpenOne(const Options& options,
                                                        const ClFacts& facts) {
  const cl_context_properties properties[] = {
      CL_CONTEXT_PLATFORM, reinterpret_cast<cl_context_properties>(facts.platform), 0};
  TD_ASSIGN_OR_RETURN(ClContext context, TD_CL_CREATE(ClContext, clCreateContext, properties, 1,
                                                      &facts.device, nullptr, nullptr));
  TD_ASSIGN_OR_RETURN(CommandQueue queue, CommandQueue::Create(context.get(), facts.device));
  std::unique_ptr<GpuDevice> device(
      new GpuDevice(options, facts, std::move(context), std::move(queue)));

  if (device->maps_staging_) device->maps_staging_ = device->CheckMappedStaging().ok();
  std::vector<HostAccess::Way> ways;
  if (facts.HasExtension("cl_arm_import_memory")) ways.push_back(HostAccess::Way::kArmImport);
  if (facts.unified_memory) ways.push_back(HostAccess::Way::kHostPointer);
  for (const HostAccess::Way way : ways) {
    HostAccess access(device->context(), facts, way);
    if (options.zero_copy && device->CheckInPlace(access).ok()) {
      access.Sweep();
      device->host_access_ = std::move(access);
      break;
    }
  }
  return device;
}

Status GpuDevice::Increment(cl_mem buffer) {
  const auto launch = [&](cl_program program) -> Status {
    TD_ASSIGN_OR_RETURN(const ClKernel kernel,
                        TD_CL_CREATE(ClKernel, clCreateKernel, program, "probe"));
    const size_t one = 1;
    TD_CL(clSetKernelArg, kernel.get(), 0, sizeof(cl_mem), &buffer);
    TD_CL(clEnqueueNDRangeKernel, queue_.get(), kernel.get(), 1, nullptr, &one, &one, 0, nullptr,
          queue_.NewEvent());
    return queue_.Finish();
  };
  const GpuProgram source = {TypeOptions(DType::kU32),
                             {"kernel void probe(global T *x) { x[1] = x[0] + 1; }\n"}};
  TD_ASSIGN_OR_RETURN(cl_program program, programs_.Get(source, launch));
  return launch(program);
}

Status GpuDevice::Probe() {
  std::array<uint32_t, 2> numbers = {0x1234, 0};
  TD_ASSIGN_OR_RETURN(const ClMem buffer,
                      TD_CL_CREATE(ClMem, clCreateBuffer, context(), CL_MEM_COPY_HOST_PTR,
                                   sizeof(numbers), numbers.data()));
  TD_RETURN_IF_ERROR(Increment(buffer.get()));
  TD_CL(clEnqueueReadBuffer, queue_.get(), buffer.get(), CL_TRUE, 0, sizeof(numbers),
        numbers.data(), 0, nullptr, queue_.NewEvent());
  TD_RETURN_IF_ERROR(queue_.Finish());
  return numbers[1] == 0x1235 ? Status()
                              : Status(StatusCode::kInternal, "a test kernel gave a wrong result");
}

// Tests that the device really uses host memory in place, since a driver may accept it and work on
// a hidden copy. Twice, with no map or unmap, the host writes a number in a memfd, and a kernel
// must write its answer beside it. Then come the maps and unmaps of a real run, which some drivers
// refuse.
Status GpuDevice::CheckInPlace(HostAccess& access) {
  const UniqueFd file(memfd_create("tensord-probe", MFD_CLOEXEC));
  if (!file.valid() || ftruncate(file.get(), PageSize()) != 0)
    return SystemError("cannot make a memfd");
  TD_ASSIGN_OR_RETURN(Mapping mapping, Mapping::Shared(file.get(), PageSize(), true));
  const auto memory = std::make_shared<const Mapping>(std::move(mapping));
  const auto imported = access.Import({memory}, *TensorInfo::Dense(DType::kU8, {PageSize()}));
  if (imported == nullptr) return {StatusCode::kUnimplemented, "the driver refused the memory"};
  cl_mem buffer = imported->buffer.get();

  auto* numbers = reinterpret_cast<volatile uint32_t*>(memory->data());
  for (const uint32_t number : {0x1234U, 0x5678U}) {
    numbers[0] = number;
    TD_RETURN_IF_ERROR(Increment(buffer));
    if (numbers[1] != number + 1) return {StatusCode::kUnimplemented, "the driver works on a copy"};
  }
  // An input and an output, with the second inside the first.
  constexpr ByteRange kRanges[] = {{0, 64}, {4, 8}};
  const auto run = [&]() -> Status {
    for (const ByteRange range : kRanges)
      TD_RETURN_IF_ERROR(access.BeforeKernels(queue_, buffer, range));
    TD_RETURN_IF_ERROR(Increment(buffer));
    return access.AfterKernels(queue_, buffer, kRanges[1]);
  };
  numbers[0] = 1;
  const Status ran = run();
  TD_RETURN_IF_ERROR(queue_.Finish());
  TD_RETURN_IF_ERROR(ran);
  return numbers[1] == 2 ? Status() : Status(StatusCode::kUnimplemented, "a map lost a write");
}

// Makes the maps and unmaps that a run makes of its staging buffers.
Status GpuDevice::CheckMappedStaging() {
  constexpr int64_t kBytes = 64;
  const auto run = [this, frame = TakeFrame()]() -> Status {
    TD_RETURN_IF_ERROR(frame->inputs.Reserve(kBytes, facts_.max_allocation));
    TD_RETURN_IF_ERROR(frame->inputs.GiveToDevice());
    TD_RETURN_IF_ERROR(frame->outputs.Reserve(kBytes, facts_.max_allocation));
    TD_RETURN_IF_ERROR(frame->outputs.GiveToHost(kBytes));
    TD_RETURN_IF_ERROR(queue_.Finish());
    return frame->outputs.Reserve(kBytes, facts_.max_allocation);
  };
  const Status ran = run();
  const Status finished = queue_.Finish();
  return ran.ok() ? finished : ran;
}

std::unique_ptr<GpuFrame> GpuDevice::TakeFrame() {
  using enum Staging::Kind;
  if (frames_.empty()) {
    return std::unique_ptr<GpuFrame>(
        new GpuFrame{{context(), queue(), maps_staging_ ? kMappedInput : kPinnedTwin},
                     {context(), queue(), maps_staging_ ? kMappedOutput : kPinnedTwin},
                     {context(), queue(), kDeviceOnly}});
  }
  std::unique_ptr<GpuFrame> frame = std::move(frames_.back());
  frames_.pop_back();
  return frame;
}

void GpuDevice::ReturnFrame(std::unique_ptr<GpuFrame> frame) {
  frames_.push_back(std::move(frame));
  if (std::ranges::count_if(frames_, IsLarge) > kLargeFrames)
    frames_.erase(std::ranges::find_if(frames_, IsLarge));
}

bool GpuDevice::Trim() {
  std::erase_if(frames_, IsLarge);
  (void)queue_.Finish();
  return host_access_.Sweep();
}

}  // namespace tensord
