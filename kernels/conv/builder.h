// PlanBuilder assembles the CpuPlan of a convolution or a matmul. The micro-kernels want one type,
// with adjacent channels, so an operand of another type or layout is copied through scratch, in a
// parallel loop of its own. The CPU strategies use the builder on the thread that plans the
// program; the Places that it returns are resolved to addresses by the CPU workers.
#ifndef TENSORD_KERNELS_CONV_BUILDER_H_
#define TENSORD_KERNELS_CONV_BUILDER_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/base/operator.h"
#include "kernels/conv/float_kernels.h"

namespace tensord::gemm {

// Where an operand's memory starts, without an address, so that a plan can serve any run. kHeld is
// packed weights, which the plan keeps alive.
struct Place {
  enum class Kind : uint8_t { kAbsent, kInput, kOutput, kScratch, kHeld };

  // The address of byte `offset` in this run, or null if the operand is absent.
  std::byte* At(const CpuOperands& operands, int64_t offset) const;

  Kind kind = Kind::kAbsent;
  int64_t index = 0;  // The input's number, or the offset in scratch.
  ConstantPtr held = {};
};

struct Places {
  Place x;
  Place weights;
  Place bias;
  Place residual;
  Place y;
};

// How many multiply-adds of f32 a window should do, of `total`: few enough that 16 threads share
// the work evenly, and enough to hide the cost of claiming it.
int64_t WorkPerWindow(int64_t total);

// Whether an input is a constant that may be packed while planning. Planning runs outside the
// scheduler, so a constant that its strides broadcast to more bytes than it occupies is not packed
// then.
bool IsPackable(const OpContext& context, int input);

class PlanBuilder {
 public:
  // An operand's axes, outermost first. The kernels want the last one contiguous.
  struct Axis {
    int64_t extent;
    int64_t* stride;
  };
  using Axes = std::vector<Axis>;
  using Task = std::function<void(const CpuOperands&, int64_t index)>;

  // `context` must outlive this. `working` is the type that the kernels read and write.
  PlanBuilder(const OpContext& context, DType working) : context_(context), working_(working) {}

  const OpContext& context() const { return context_; }
  int64_t size() const { return SizeOf(working_); }

  // Read and Write return the operand in the working type, with a contiguous last axis. If that
  // takes a copy, they change `offset` and the strides in `axes` to describe the copy. With
  // `dense`, there is always a copy, and it has no zero strides. An optional input that was not
  // given is kAbsent.
  Place Read(int input, int64_t& offset, const Axes& axes, bool dense = false);
  Place Write(int64_t& offset, const Axes& axes, bool dense = false);

  // Packs the weights (input 1) into `bytes` of the working type, by copying operand 0 of each of
  // `moves` to its operand 1. A constant is packed once and shared, if the quota allows; anything
  // else is packed in each run.
  Place Pack(int64_t bytes, const std::vector<Window>& moves);

  Place Allocate(int64_t bytes);
  // Adds a parallel loop that copies operand 0 of `move` in an input to operand 1, in the working
  // type.
  void AddCopy(int input, const Window& move, const Place& to);
  // Adds a parallel loop that does tasks [0, count), `grain` of them to a window.
  void Add(int64_t count, int64_t grain, Task task);
  void Add(ParallelLoop loop) { plan_.loops.push_back(std::move(loop)); }

  CpuPlan Finish(Isa isa, std::string_view op, std::string_view strategy) &&;

 private:
  bool Suits(DType given, const Axes& axes) const;
  DType dtype() const { return context_.inputs[0].dtype(); }

  const OpContext& context_;
  const DType working_;
  CpuPlan plan_;
  std::vector<ParallelLoop> last_;
};

// The bytes of `columns` columns of `rows` values, as panels.
int64_t PanelBytes(const GemmKernel& kernel, int64_t rows, int64_t columns);

// The copies that pack weights into panels of floats, for PlanBuilder::Pack. `matrices` and
// `rows` have the source's strides as operand 0, and the rows are outermost first. The panels of
// each matrix follow those of the one before.
std::vector<Window> PanelMoves(const GemmKernel& kernel, int64_t offset,
                               const std::vector<Window::Dim>& matrices,
                               const std::vector<Window::Dim>& rows, const Window::Dim& columns);

}  // namespace tensord::gemm

#endif  // TENSORD_KERNELS_CONV_BUILDER_H_
