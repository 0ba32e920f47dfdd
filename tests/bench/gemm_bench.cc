// Our own kernels against XNNPACK's, on one thread, for typical layers. It decides the choice in
// kernels/conv/cpu_plan.cc.
//
//   gemm_bench [WORD]                                           the layers whose names hold WORD
//   gemm_bench own|xnnpack IN OUT SIZE KERNEL STRIDE GROUPS     one layer, for cycle_model.py
#include <algorithm>
#include <cstdio>
#include <ctime>
#include <random>

#include "kernels/base/validation.h"
#include "kernels/conv/cpu_plan.h"
#include "kernels/registry/registry.h"
#include "marks.h"

namespace tensord {
namespace {

struct Layer {
  const char* name;
  int64_t in;
  int64_t out;
  int64_t size;
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t groups = 1;
  const char* activation = "relu";
};

// A transformer's products by weights are pointwise layers, with a pixel for each token.
constexpr Layer kLayers[] = {{"resnet stem", 3, 64, 224, 7, 2},
                             {"resnet 56", 64, 64, 56, 3},
                             {"resnet 56 down", 64, 128, 56, 3, 2},
                             {"resnet 28", 128, 128, 28, 3},
                             {"resnet 14", 256, 256, 14, 3},
                             {"resnet 14 down", 256, 512, 14, 3, 2},
                             {"resnet 7", 512, 512, 7, 3},
                             {"resnet classes", 512, 1000, 1},
                             {"mobilenet stem", 3, 32, 224, 3, 2},
                             {"mobilenet depthwise 112", 32, 32, 112, 3, 1, 32},
                             {"mobilenet expand 112", 16, 96, 112},
                             {"mobilenet depthwise down", 96, 96, 112, 3, 2, 96},
                             {"mobilenet depthwise 56", 144, 144, 56, 3, 1, 144},
                             {"mobilenet project 56", 144, 24, 56},
                             {"mobilenet expand 14", 96, 576, 14},
                             {"mobilenet depthwise 14", 576, 576, 14, 3, 1, 576},
                             {"mobilenet depthwise 7", 960, 960, 7, 3, 1, 960},
                             {"mobilenet project 7", 960, 160, 7},
                             {"mobilenet v3 depthwise", 120, 120, 28, 5, 1, 120},
                             {"yolo 160", 16, 16, 160, 3, 1, 1, "silu"},
                             {"yolo 160 down", 32, 64, 160, 3, 2, 1, "silu"},
                             {"yolo 80", 64, 64, 80, 3, 1, 1, "silu"},
                             {"yolo 40 mix", 384, 128, 40, 1, 1, 1, "silu"},
                             {"yolo 20", 128, 128, 20, 3, 1, 1, "silu"},
                             {"transformer up", 384, 1536, 14, 1, 1, 1, "gelu"},
                             {"transformer down", 1536, 384, 14, 1, 1, 1, "none"}};

TensorInfo Floats32(const Shape& shape) { return TensorInfo::Dense(DType::kF32, shape).value(); }

TensorInfo ChannelsLast(int64_t channels, int64_t size) {
  return Floats32({1, size, size, channels}).Permute({0, 3, 1, 2}).value();
}

ConstantPtr RandomValues(const TensorInfo& info) {
  const auto fill = [&](std::byte* bytes) {
    std::minstd_rand random(info.num_elements());
    std::generate_n(reinterpret_cast<float*>(bytes), info.num_elements(),
                    [&] { return static_cast<float>(random() % 201) / 1000 - 0.1F; });
  };
  return Weights().Derive(info.Signature(), info.dense_size(), fill).value();
}

// One layer as it runs within a network, between temporaries.
class Contender {
 public:
  Contender(const Layer& layer, gemm::Kernels kernels) {
    const Attributes attributes =
        ResolveAttributes(*FindOperator("conv").value(), {{"strides", Ints(2, layer.stride)},
                                                          {"pads", Ints(4, layer.kernel / 2)},
                                                          {"groups", layer.groups},
                                                          {"activation", layer.activation}})
            .value();
    const TensorInfo inputs[] = {
        ChannelsLast(layer.in, layer.size),
        Floats32({layer.out, layer.in / layer.groups, layer.kernel, layer.kernel}),
        Floats32({layer.out})};
    const TensorInfo output = ChannelsLast(layer.out, (layer.size - 1) / layer.stride + 1);
    std::vector<OpContext::Source> sources;
    for (const TensorInfo& input : inputs) {
      values_.push_back(RandomValues(input));
      inputs_.push_back(const_cast<std::byte*>(values_.back()->data()));
      sources.push_back({sources.empty() ? nullptr : values_.back().get(), true});
    }
    plan_ = gemm::PlanConvCpu({attributes, inputs, {&output, 1}, sources}, IsaSet::Detect(), false,
                              kernels);
    output_ = WeightBytes::Allocate(output.dense_size()).value();
    scratch_ = WeightBytes::Allocate(plan_.scratch_bytes).value();
    multiply_adds_ = output.num_elements() * inputs[1].num_elements() / layer.out;
  }

  void operator()() const {
    std::byte* output = output_.data();
    for (const ParallelLoop& loop : plan_.loops) {
      for (int64_t i = 0, count = loop.window.CountTiles(loop.grain); i < count; ++i)
        loop.run({inputs_, {&output, 1}, scratch_.data()}, loop.window.Tile(i, loop.grain));
    }
  }

  const std::string& kernel() const { return plan_.kernel; }
  int64_t multiply_adds() const { return multiply_adds_; }

 private:
  std::vector<ConstantPtr> values_;
  std::vector<std::byte*> inputs_;
  CpuPlan plan_;
  WeightBytes output_;
  WeightBytes scratch_;
  int64_t multiply_adds_;
};

double ThreadMicroseconds() {
  timespec now;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return static_cast<double>(now.tv_sec) * 1e6 + static_cast<double>(now.tv_nsec) / 1e3;
}

double BestMicroseconds(const Contender& contender) {
  double best = 1e18;
  const double until = ThreadMicroseconds() + 30'000;
  for (int run = 0; run < 5 || ThreadMicroseconds() < until; ++run) {
    const double start = ThreadMicroseconds();
    contender();
    best = std::min(best, ThreadMicroseconds() - start);
  }
  return best;
}

void Compare(const Layer& layer) {
  const Contender own(layer, gemm::Kernels::kOwn);
  const Contender other(layer, gemm::Kernels::kXnnpack);
  const double own_time = BestMicroseconds(own);
  const double other_time = BestMicroseconds(other);
  std::printf("%-26s %8.1f %8.1f %6.2f %8.1f  %s, %s\n", layer.name, own_time, other_time,
              other_time / own_time, static_cast<double>(own.multiply_adds()) / own_time / 500,
              own.kernel().c_str(), other.kernel().c_str());
}

}  // namespace
}  // namespace tensord

int main(int argc, char** argv) {
  using namespace tensord;
  if (argc == 8) {
    const auto number = [argv](int i) { return std::stoll(argv[i]); };
    const Layer layer = {"", number(2), number(3), number(4), number(5), number(6), number(7)};
    const bool own = std::string_view(argv[1]) == "own";
    RunBetweenMarks(Contender(layer, own ? gemm::Kernels::kOwn : gemm::Kernels::kXnnpack));
    return 0;
  }
  std::printf("%-26s %8s %8s %6s %8s\n", "layer", "own us", "XNNPACK", "gain", "GFLOP/s");
  for (const Layer& layer : kLayers) {
    if (argc < 2 || std::string_view(layer.name).find(argv[1]) != std::string_view::npos)
      Compare(layer);
  }
}
