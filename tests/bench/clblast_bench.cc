// Times tensord's OpenCL convolutions and matrix products against CLBlast's, on data that is
// already on the device, and prints a Markdown table.
//
//   clblast_bench [PART_OF_A_LAYER'S_NAME [BATCH]]
//
// Each side has the layout that it likes. tensord also adds a bias and applies relu, and runs a
// batch as members, as it does for several clients. For a kernel larger than 1x1, "Gemm" leaves out
// the im2col that it would need, so it flatters CLBlast. CLBlast has no depthwise convolution.
#include <clblast.h>

#include <algorithm>
#include <chrono>
#include <functional>
#include <iostream>
#include <optional>

#include "absl/strings/str_format.h"
#include "backends/opencl/executable.h"
#include "kernels/base/validation.h"
#include "kernels/registry/registry.h"

namespace tensord {
namespace {

using Clock = std::chrono::steady_clock;
using Work = std::function<void()>;

struct Layer {
  int64_t out_height() const { return (height - 1) / stride + 1; }
  int64_t out_width() const { return (width - 1) / stride + 1; }
  int64_t rows() const { return out_height() * out_width(); }
  int64_t terms() const { return (depthwise ? 1 : in) * kernel * kernel; }

  std::string_view name;
  int64_t height;  // 1 for a matmul.
  int64_t width;
  int64_t in;
  int64_t out;
  int64_t kernel = 1;
  int64_t stride = 1;
  bool depthwise = false;
};

constexpr Layer kLayers[] = {
    {"resnet 7x7/2 3>64 at 224", 224, 224, 3, 64, 7, 2},
    {"resnet 3x3 64>64 at 56", 56, 56, 64, 64, 3},
    {"resnet 3x3 128>128 at 28", 28, 28, 128, 128, 3},
    {"resnet 3x3 256>256 at 14", 14, 14, 256, 256, 3},
    {"resnet 3x3 512>512 at 7", 7, 7, 512, 512, 3},
    {"resnet classifier 512>1000", 1, 1, 512, 1000},
    {"mobilenet 1x1 16>96 at 112", 112, 112, 16, 96},
    {"mobilenet 1x1 144>24 at 56", 56, 56, 144, 24},
    {"mobilenet 1x1 96>576 at 14", 14, 14, 96, 576},
    {"mobilenet depthwise 144 at 56", 56, 56, 144, 144, 3, 1, true},
    {"transformer 197x384x1152", 1, 197, 384, 1152},
    {"transformer 197x1536x384", 1, 197, 1536, 384},
    {"square 1024", 1, 1024, 1024, 1024},
};

double SecondsSince(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

void Check(clblast::StatusCode code) { ClStatus("CLBlast", static_cast<cl_int>(code)).OrThrow(); }

class Bench {
 public:
  explicit Bench(GpuDevice& device) : device_(device), queue_(device.queue().get()) {}

  void PrintRow(const Layer& layer, int64_t batch) {
    std::string kernel;
    const double ours = Time([&] { return Ours(layer, batch, kernel); }, first_ours_);
    std::string others;
    double best = 0;
    for (const auto make : {&Bench::Gemm, &Bench::Convgemm}) {
      if (layer.depthwise || (make == &Bench::Convgemm && layer.kernel == 1)) {
        others += " - |";
        continue;
      }
      const double time = Time([&] { return (this->*make)(layer, batch); }, first_theirs_);
      best = best == 0 ? time : std::min(best, time);
      absl::StrAppendFormat(&others, " %.1f |", time * 1e6);
    }
    const auto flops = static_cast<double>(2 * batch * layer.rows() * layer.out * layer.terms());
    std::cout << absl::StrFormat("| %s | %d | %s | %.1f | %.1f |%s %s |\n", layer.name, batch,
                                 kernel.substr(kernel.rfind('/') + 1), flops / ours / 1e9,
                                 ours * 1e6, others,
                                 best > 0 ? absl::StrFormat("%.2f", best / ours) : "-")
              << std::flush;
  }

  void PrintFirstCalls() const {
    std::cout << absl::StrFormat(
        "\nFirst calls took %.2f s longer than later ones for tensord, and %.2f s for CLBlast.\n",
        first_ours_, first_theirs_);
  }

 private:
  std::shared_ptr<_cl_mem> Floats(int64_t count) const {
    std::vector<float> values(count + 1, 0.5F);
    return TD_CL_CREATE(ClMem, clCreateBuffer, device_.context(), CL_MEM_COPY_HOST_PTR,
                        values.size() * sizeof(float), values.data())
        .value();
  }

  // The least seconds for one call, of several in the queue. Adds the cost of starting to `first`.
  double Time(const std::function<Work()>& make, double& first) const {
    const Clock::time_point start = Clock::now();
    const Work work = make();
    const auto run = [&](int calls) {
      const Clock::time_point begin = Clock::now();
      for (int i = 0; i < calls; ++i) work();
      ClStatus("clFinish", clFinish(queue_)).OrThrow();
      return SecondsSince(begin) / calls;
    };
    run(1);
    first += SecondsSince(start);
    double least = run(1);
    const int calls = std::clamp(static_cast<int>(0.01 / least), 1, 50);
    for (int round = 0; round < (least < 0.1 ? 4 : 1); ++round) least = std::min(least, run(calls));
    first -= least;
    return least;
  }

  // The layer as it is within a network: from one temporary to another.
  static LoweredGraph SequenceOf(const Layer& l) {
    const auto dense = [](const Shape& shape) {
      return TensorInfo::Dense(DType::kF32, shape).value();
    };
    LoweredGraph lowered;
    Attributes attributes = {{"activation", std::string("relu")}};
    if (l.height == 1) {
      lowered.values = {dense({l.width, l.in}), dense({l.width, l.out}), dense({l.in, l.out})};
    } else {
      lowered.values = {
          dense({1, l.height, l.width, l.in}).Permute({0, 3, 1, 2}).value(),
          dense({1, l.out_height(), l.out_width(), l.out}).Permute({0, 3, 1, 2}).value(),
          dense({l.out, l.depthwise ? 1 : l.in, l.kernel, l.kernel})};
      attributes.insert({{"strides", Ints(2, l.stride)},
                         {"pads", Ints(4, l.kernel / 2)},
                         {"groups", l.depthwise ? l.in : 1}});
    }
    lowered.values.push_back(dense({l.out}));
    const auto fill = [](std::span<std::byte> bytes) {
      std::fill_n(reinterpret_cast<float*>(bytes.data()), bytes.size() / sizeof(float), 0.5F);
      return Status();
    };
    for (const int value : {2, 3})
      lowered.constants.push_back(Weights().Load(lowered.values[value].dense_size(), fill).value());
    const Operator* op = FindOperator(l.height == 1 ? "matmul" : "conv").value();
    lowered.nodes = {{op, ResolveAttributes(*op, attributes).value(), {0, 2, 3}, {1}}};
    return lowered;
  }

  Work Ours(const Layer& layer, int64_t batch, std::string& kernel) const {
    const auto lowered = std::make_shared<const LoweredGraph>(SequenceOf(layer));
    const std::shared_ptr<GpuExecutable> plan =
        GpuExecutable::Prepare(device_, *lowered, device_.limits(), true).value();
    kernel = plan->kernels()[0];
    // For the kinds of operand that are not constant, in their order.
    const int64_t sizes[] = {lowered->values[0].dense_size(), lowered->values[1].dense_size(),
                             plan->layout().size};
    std::vector<std::shared_ptr<_cl_mem>> buffers;
    for (const int64_t size : sizes) buffers.push_back(Floats(batch * size / 4));
    return [=, this, keep = lowered] {
      for (const GpuExecutable::Launch& launch : plan->launches()) {
        std::vector<GpuBinding> bindings;
        for (const GpuOperand& operand : launch.plan.operands) {
          const GpuConstantPtr& constant = launch.constants[bindings.size()];
          const auto kind = static_cast<size_t>(operand.kind);
          bindings.push_back(constant != nullptr ? GpuBinding{constant->buffer.get()}
                                                 : GpuBinding{buffers[kind].get(), 0, sizes[kind]});
        }
        launch.Enqueue(queue_, bindings, 0, launch.plan.groups, batch).OrThrow();
      }
    };
  }

  // Column-major, with the second operand transposed, is the form that CLBlast copies least.
  Work Gemm(const Layer& layer, int64_t batch) {
    using enum clblast::Transpose;
    constexpr auto kLayout = clblast::Layout::kColMajor;
    const size_t m = batch * layer.rows();
    const size_t n = layer.out;
    const size_t k = layer.terms();
    size_t bytes = 0;
    Check(clblast::GemmTempBufferSize<float>(kLayout, kNo, kYes, m, n, k, 0, m, 0, n, 0, m, &queue_,
                                             bytes));
    return [=, this, a = Floats(batch * layer.rows() * layer.terms()),
            b = Floats(layer.out * layer.terms()), c = Floats(batch * layer.rows() * layer.out),
            temporary = Floats(static_cast<int64_t>(bytes) / 4)] {
      Check(clblast::Gemm<float>(kLayout, kNo, kYes, m, n, k, 1, a.get(), 0, m, b.get(), 0, n, 0,
                                 c.get(), 0, m, &queue_, nullptr, temporary.get()));
    };
  }

  Work Convgemm(const Layer& l, int64_t batch) {
    return [=, this, x = Floats(batch * l.in * l.height * l.width), w = Floats(l.out * l.terms()),
            y = Floats(batch * l.out * l.rows())] {
      Check(clblast::Convgemm<float>(clblast::KernelMode::kCrossCorrelation, l.in, l.height,
                                     l.width, l.kernel, l.kernel, l.kernel / 2, l.kernel / 2,
                                     l.stride, l.stride, 1, 1, l.out, batch, x.get(), 0, w.get(), 0,
                                     y.get(), 0, &queue_));
    };
  }

  GpuDevice& device_;
  cl_command_queue queue_;
  double first_ours_ = 0;
  double first_theirs_ = 0;
};

void Run(std::string_view part, const std::vector<int64_t>& batches) {
  std::vector<PassedOver> passed;
  const std::unique_ptr<GpuDevice> device = GpuDevice::Open({}, passed).value();
  std::cout << device->facts().name << "\n\n"
            << "| layer | batch | kernel | GFLOP/s | tensord, us | Gemm, us | Convgemm, us | "
               "CLBlast's best / tensord |\n"
            << "| --- | --- | --- | --- | --- | --- | --- | --- |\n";
  Bench bench(*device);
  for (const int64_t batch : batches) {
    for (const Layer& layer : kLayers) {
      if (layer.name.find(part) != std::string_view::npos) bench.PrintRow(layer, batch);
    }
  }
  bench.PrintFirstCalls();
  Check(clblast::ClearCache());
}

}  // namespace
}  // namespace tensord

int main(int argc, char** argv) {
  try {
    tensord::Run(argc > 1 ? argv[1] : "", argc > 2 ? std::vector<int64_t>{std::stoll(argv[2])}
                                                   : std::vector<int64_t>{1, 16});
  } catch (const std::exception& error) {
    std::cerr << "clblast_bench: " << error.what() << "\n";
    return 1;
  }
  return 0;
}
