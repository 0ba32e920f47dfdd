#include "backends/opencl/run.h"

#include <algorithm>

#include "absl/container/inlined_vector.h"
#include "backends/opencl/stream_copy.h"
#include "compiler/arena.h"
#include "core/arithmetic.h"
#include "core/copy.h"
#include "core/errors.h"

namespace tensord {
namespace {

// Copies go in pieces, so that the device can fetch one while the host packs the next.
constexpr int64_t kPieceBytes = int64_t{1} << 20;
// Smaller tensors wait, and are sent together.
constexpr int64_t kSendBytes = int64_t{256} << 10;
// A contiguous input of at least this size skips the staging buffer's host side: the driver copies
// it from the client's memory, in pieces of this size.
constexpr int64_t kDirectBytes = int64_t{16} << 20;
// Up to this size, copying a member costs less than a launch of its own.
constexpr int64_t kGatherBytes = int64_t{64} << 10;

// Waiting for the queue costs a round trip, so the last slice of a run is timed only if it is
// expected to be at least this full.
constexpr double kWorthTiming = 0.25;

// The fraction of a slice that even the smallest launch counts as. It bounds the time spent on
// enqueuing.
constexpr double kLeastShare = 1.0 / 1024;
constexpr size_t kLaunchesPerFlush = 16;

double Ratio(std::chrono::nanoseconds a, std::chrono::nanoseconds b) {
  return std::chrono::duration<double>(a) / std::max(b, std::chrono::nanoseconds(1));
}

// Corrects `groups_per_slice` of launches that were together `expected` to fill some fraction of a
// slice, and filled the fraction `taken`.
void Learn(std::span<GpuExecutable::Launch> launches, double expected, double taken) {
  // A little work that took little time shows only the cost of waiting for it.
  if (expected < kWorthTiming && taken < 1) return;
  // Steps of at most a factor of 4 keep one odd timing from mattering.
  const double scale = std::clamp(expected / std::max(taken, 1e-6), 0.25, 4.0);
  for (GpuExecutable::Launch& launch : launches) {
    launch.groups_per_slice =
        std::clamp<double>(launch.groups_per_slice * scale, 1, GpuExecutable::kMaxGroupsPerLaunch);
  }
}

// The buffer through which the device can use a tensor where it is, or null.
std::shared_ptr<const HostAccess::Imported> InPlace(GpuDevice& device, const GpuExecutable& graph,
                                                    GpuRun::Member member, int value) {
  const TensorInfo& info = graph.on_device(value);
  if (member[value].offset % SizeOf(info.dtype()) != 0 || !graph.keeps_strides(value))
    return nullptr;
  return device.host_access().Import(member[value], info);
}

}  // namespace

int64_t GpuRun::DeviceBytes(GpuDevice& device, const GpuExecutable& graph, Member member) {
  int64_t tensors = 0;
  int64_t staged = 0;
  for (int v = 0; v < std::ssize(member); ++v) tensors += graph.on_device(v).extent().size();
  for (int v = 0; v < std::ssize(member); ++v) {
    if (tensors <= kGatherBytes || InPlace(device, graph, member, v) == nullptr)
      staged += graph.on_device(v).extent().size();
  }
  return staged + graph.layout().size;
}

Status GpuRun::Admit(OutputGate::Writer writer) const {
  return gate_ == nullptr || gate_->Admit(writer)
             ? Status()
             : Status(StatusCode::kAborted, "the run was abandoned");
}

GpuRun::GpuRun(GpuDevice& device, GpuExecutable& graph, std::vector<Member> members,
               OutputGate* gate)
    : device_(device),
      graph_(graph),
      members_(std::move(members)),
      gate_(gate),
      tensors_(graph.graph().num_inputs + graph.graph().num_outputs),
      frame_(device.TakeFrame()) {}

GpuRun::~GpuRun() {
  if (frame_ != nullptr) device_.ReturnFrame(std::move(frame_));
}

StatusOr<bool> GpuRun::Advance(std::chrono::nanoseconds slice) {
  StatusOr<bool> done = Work(slice);
  if (!done.ok()) {
    (void)device_.queue().Finish();
    frame_.reset();  // Its state is unknown.
    imports_.clear();
  }
  TD_RETURN_IF_ERROR(Admit(OutputGate::Writer::kNobody));
  return done;
}

StatusOr<bool> GpuRun::Work(std::chrono::nanoseconds slice) {
  const Clock::time_point until = Clock::now() + slice;
  const auto enter = [this](Phase phase) {
    phase_ = phase;
    item_ = 0;
    part_ = 0;
  };
  if (phase_ == Phase::kBind) {
    TD_RETURN_IF_ERROR(Bind());
    enter(Phase::kUpload);
  }
  if (phase_ == Phase::kUpload) {
    TD_ASSIGN_OR_RETURN(const bool uploaded, Upload(until));
    if (!uploaded) {
      TD_RETURN_IF_ERROR(device_.queue().Finish());
      return false;
    }
    TD_RETURN_IF_ERROR(Synchronize(true));
    enter(Phase::kLaunch);
  }
  if (phase_ == Phase::kLaunch) {
    if (writes_in_place_) TD_RETURN_IF_ERROR(Admit(OutputGate::Writer::kDevice));
    const Clock::time_point start = Clock::now();
    TD_ASSIGN_OR_RETURN(const bool launched,
                        Launch(slice, std::max(Ratio(until - start, slice), 0.5)));
    if (!launched) return false;
    TD_RETURN_IF_ERROR(Synchronize(false));
    TD_RETURN_IF_ERROR(device_.queue().Finish());
    graph_.set_overran(Clock::now() - start > slice);
    enter(Phase::kDownload);
  }
  return Download(until);
}

Status GpuRun::Bind() {
  const LoweredGraph& host = graph_.graph();
  int64_t member_bytes = 0;
  for (int v = 0; v < tensors_; ++v) member_bytes += graph_.on_device(v).extent().size();
  gathered_ = !device_.zero_copy() || (members_.size() > 1 && member_bytes <= kGatherBytes);

  bindings_.reserve(members_.size() * tensors_);
  for (const Member& member : members_) {
    for (int v = 0; v < tensors_; ++v) {
      const TensorInfo& there = graph_.on_device(v);
      const int size = SizeOf(there.dtype());
      if (auto imported = gathered_ ? nullptr : InPlace(device_, graph_, member, v)) {
        writes_in_place_ = writes_in_place_ || !host.is_input(v);
        bindings_.push_back({imported->buffer.get(), member[v].offset - imported->begin});
        imports_.push_back(std::move(imported));
        continue;
      }
      int64_t& used = host.is_input(v) ? input_bytes_ : output_bytes_;
      bindings_.push_back({nullptr, used});
      if (!host.is_input(v)) {
        downloads_.push_back(
            {Window::Over(there, host.values[v]).InMemoryOrder(1), size, member[v].data(), used});
      } else if (graph_.keeps_strides(v)) {
        Window bytes;
        bytes.Append({there.extent().size(), {1, 1}});
        uploads_.push_back({bytes, 1, member[v].data(), used, true});
      } else {
        uploads_.push_back(
            {Window::Over(host.values[v], there).InMemoryOrder(1), size, member[v].data(), used});
      }
      used += RoundUp(there.extent().size(), ArenaLayout::kAlignment);
    }
  }

  const int64_t count = std::ssize(members_);
  const int64_t most = device_.facts().max_allocation;
  TD_RETURN_IF_ERROR(frame_->inputs.Reserve(input_bytes_, most));
  TD_RETURN_IF_ERROR(frame_->outputs.Reserve(output_bytes_, most));
  TD_RETURN_IF_ERROR(frame_->work.Reserve(graph_.layout().size * count, most));
  for (size_t i = 0; i < bindings_.size(); ++i) {
    if (bindings_[i].buffer != nullptr) continue;
    const bool input = host.is_input(static_cast<int>(i % tensors_));
    bindings_[i].buffer = (input ? frame_->inputs : frame_->outputs).buffer();
    bindings_[i].pitch = (input ? input_bytes_ : output_bytes_) / count;
  }
  return {};
}

StatusOr<bool> GpuRun::Upload(Clock::time_point until) {
  for (; item_ < uploads_.size(); ++item_, part_ = 0) {
    const Copy& copy = uploads_[item_];
    const bool direct =
        frame_->inputs.prefers_write() && copy.is_span && copy.window.size() >= kDirectBytes;
    const int64_t most = direct ? kDirectBytes : kPieceBytes / copy.size;
    const int64_t pieces = copy.window.CountTiles(most);
    while (part_ < pieces) {
      const Window piece = copy.window.Tile(part_++, most);
      const int64_t at = copy.staged_at + piece.origin()[1];
      if (direct) {
        TD_RETURN_IF_ERROR(frame_->inputs.Write(at, copy.host + piece.origin()[0], piece.size()));
        TD_RETURN_IF_ERROR(device_.queue().Finish());
      } else {
        const bool large = copy.window.size() * copy.size >= kSendBytes;
        if (large && copy.is_span) {
          StreamCopy(copy.host + piece.origin()[0], piece.size(), frame_->inputs.host() + at);
        } else {
          CopyWindow(piece, copy.size, copy.host, frame_->inputs.host() + copy.staged_at);
        }
        if (!large) continue;
        TD_RETURN_IF_ERROR(frame_->inputs.Send(at + piece.size() * copy.size));
        TD_CL(clFlush, device_.queue().get());
      }
      if (Clock::now() > until) return false;
    }
  }
  TD_RETURN_IF_ERROR(frame_->inputs.Send(input_bytes_));
  return true;
}

// Hands the memory to the kernels before they run, or back to the host after.
Status GpuRun::Synchronize(bool inputs) {
  TD_RETURN_IF_ERROR(inputs ? frame_->inputs.GiveToDevice()
                            : frame_->outputs.GiveToHost(output_bytes_));
  for (size_t i = 0; i < bindings_.size(); ++i) {
    const int v = static_cast<int>(i % tensors_);
    const GpuBinding& binding = bindings_[i];
    if (binding.buffer == frame_->inputs.buffer() || binding.buffer == frame_->outputs.buffer())
      continue;
    const bool output = !graph_.graph().is_input(v);
    const ByteRange range = {binding.start, binding.start + graph_.on_device(v).extent().size()};
    if (inputs) {
      TD_RETURN_IF_ERROR(
          device_.host_access().BeforeKernels(device_.queue(), binding.buffer, range));
    } else if (output) {
      TD_RETURN_IF_ERROR(
          device_.host_access().AfterKernels(device_.queue(), binding.buffer, range));
    }
  }
  return {};
}

Status GpuRun::Enqueue(const GpuExecutable::Launch& launch, int64_t end) {
  const Node& node = graph_.graph().nodes[launch.node];
  const MemoryPlan& layout = graph_.layout();
  const int64_t count = std::ssize(members_);
  const bool together = gathered_ || !launch.uses_tensors;
  for (int64_t m = 0; m < (together ? 1 : count); ++m) {
    const auto in_work = [&](int64_t offset) {
      return GpuBinding{frame_->work.buffer(), m * layout.size + offset, layout.size};
    };
    absl::InlinedVector<GpuBinding, 8> bindings;
    for (const auto [kind, index] : launch.plan.operands) {
      if (const GpuConstantPtr& constant = launch.constants[bindings.size()]) {
        bindings.push_back({constant->buffer.get()});
      } else if (kind == GpuOperand::Kind::kScratch) {
        bindings.push_back(in_work(layout.scratch[launch.node]));
      } else {
        const int value = (kind == GpuOperand::Kind::kInput ? node.inputs : node.outputs)[index];
        bindings.push_back(value < tensors_ ? bindings_[m * tensors_ + value]
                                            : in_work(layout.values[value]));
      }
    }
    TD_RETURN_IF_ERROR(launch.Enqueue(device_.queue(), {bindings.data(), bindings.size()}, part_,
                                      end, together ? count : 1));
  }
  return {};
}

StatusOr<bool> GpuRun::Launch(std::chrono::nanoseconds slice, double room) {
  const Clock::time_point start = Clock::now();
  const std::span<GpuExecutable::Launch> launches = graph_.launches();
  // Fewer groups would leave cores idle, and take just as long.
  const int64_t least = CeilDiv(device_.limits().compute_units, std::ssize(members_));
  const size_t first = item_;
  size_t used = 0;    // Launches enqueued in this slice.
  double filled = 0;  // The fraction of the slice that they should take.
  while (item_ < launches.size()) {
    const GpuExecutable::Launch& launch = launches[item_];
    const double each = static_cast<double>(members_.size()) / launch.groups_per_slice;
    const int64_t rest = launch.plan.groups - part_;
    const auto fit = static_cast<int64_t>((room - filled) / each);
    if (fit < rest && filled > room / 2) break;
    const int64_t groups = std::min(rest, std::max(fit, least));
    TD_RETURN_IF_ERROR(Enqueue(launch, part_ + groups));
    // Some drivers start nothing until they are told to.
    if (used++ % kLaunchesPerFlush == 0 && item_ + kLaunchesPerFlush < launches.size())
      TD_CL(clFlush, device_.queue().get());
    filled += std::max(each * static_cast<double>(groups), kLeastShare);
    part_ += groups;
    if (groups < rest) break;
    ++item_;
    part_ = 0;
  }
  const bool done = item_ == launches.size();
  if (done && filled < kWorthTiming && !graph_.overran()) return true;
  TD_RETURN_IF_ERROR(device_.queue().Finish());
  Learn(launches.subspan(first, used), filled, Ratio(Clock::now() - start, slice));
  return done;
}

StatusOr<bool> GpuRun::Download(Clock::time_point until) {
  TD_RETURN_IF_ERROR(Admit(OutputGate::Writer::kHost));
  for (; item_ < downloads_.size(); ++item_, part_ = 0) {
    const Copy& copy = downloads_[item_];
    const int64_t pieces = copy.window.CountTiles(kPieceBytes / copy.size);
    while (part_ < pieces) {
      CopyWindow(copy.window.Tile(part_++, kPieceBytes / copy.size), copy.size,
                 frame_->outputs.host() + copy.staged_at, copy.host);
      if (part_ < pieces && Clock::now() > until) return false;
    }
  }
  imports_.clear();
  return true;
}

}  // namespace tensord
