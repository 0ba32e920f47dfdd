#include <functional>

#include "absl/strings/str_join.h"
#include "harness.h"

namespace tensord {
namespace {

using enum DType;

// Adds steps to a graph, each to the result of the one before.
class Steps {
 public:
  explicit Steps(Graph& graph) : graph_(graph), value_(graph.AddInput()) {}

  Steps& Then(const char* op, const Attributes& attributes) {
    value_ = graph_.Add(op, {value_}, attributes);
    return *this;
  }
  Steps& With(const char* op, const Shape& shape, const std::vector<float>& values,
              bool constant_first = false) {
    std::vector<std::string> operands = {value_, graph_.AddConstant(shape, values)};
    if (constant_first) std::swap(operands[0], operands[1]);
    value_ = graph_.Add(op, operands);
    return *this;
  }
  Steps& Rgb() { return Then("convert_color", {{"format", "nv12"}, {"to", "rgb"}}); }
  Steps& Resize(int width, int height, const char* mode = "bilinear") {
    return Then("resize", {{"width", width}, {"height", height}, {"mode", mode}});
  }
  Steps& Floats() { return Then("cast", {{"dtype", "f32"}}); }
  Steps& Output() {
    graph_.AddOutput(value_);
    return *this;
  }

 private:
  Graph& graph_;
  std::string value_;
};

struct Case {
  const char* name;
  Shape input;
  std::function<void(Steps&)> build;
  // The first step that runs, and how many do.
  const char* first;
  size_t nodes;
};

const Shape kNv12 = {36, 40};
const Attributes kReversed = {{"starts", -1}, {"ends", INT64_MIN}, {"axes", -1}, {"steps", -1}};

const Case kCases[] = {
    {"Classifier", kNv12,
     [](Steps& s) {
       s.Rgb().Then("crop", {{"left", 3}, {"top", 1}, {"width", 31}, {"height", 20}});
       s.Resize(18, 11).Floats().With("divide", {}, {255}).With("subtract", {3}, {0.4, 0.5, 0.6});
       s.Then("transpose", {{"axes", Ints{2, 0, 1}}}).With("divide", {3, 1, 1}, {0.2, 0.3, 0.4});
       s.Then("expand_dims", {{"axis", 0}});
     },
     "preprocess", 1},
    {"Detector",
     {24, 40, 3},
     [](Steps& s) {
       s.Then("letterbox", {{"width", 32}, {"height", 32}}).Then("slice", kReversed);
       s.Then("transpose", {{"axes", Ints{2, 0, 1}}}).Floats();
       s.With("multiply", {1, 3, 1, 1}, {1, 2, 3}, true).With("subtract", {}, {7}, true);
     },
     "preprocess",
     1},
    {"Bytes", kNv12, [](Steps& s) { s.Rgb().Resize(50, 7, "nearest"); }, "preprocess", 1},
    {"SwapAfterResize",
     {2, 9, 9, 3},
     [](Steps& s) {
       s.Resize(5, 5).Then("convert_color", {{"format", "bgr"}, {"to", "rgb"}});
     },
     "preprocess",
     1},
    {"Grey",
     {9, 12},
     [](Steps& s) {
       s.Resize(5, 4).Then("reshape", {{"shape", Ints{1, 1, 4, 5}}}).Floats();
     },
     "preprocess",
     1},
    {"AfterPreprocess", kNv12,
     [](Steps& s) {
       s.Then("preprocess", {{"format", "nv12"}, {"order", "bgr"}, {"mean", Floats{0, 0.5, 1}}});
       s.With("add", {3, 1, 1}, {1, 2, 3});
     },
     "preprocess", 1},
    {"ConstantAlongRows", kNv12,
     [](Steps& s) {
       s.Rgb().Resize(3, 3).Floats().With("add", {3, 1}, {1, 2, 3});
     },
     "preprocess", 2},
    {"DividedInto", kNv12, [](Steps& s) { s.Rgb().Floats().With("divide", {}, {1}, true); },
     "preprocess", 2},
    {"TransposedBeforeResize", kNv12,
     [](Steps& s) {
       s.Rgb().Then("transpose", {{"axes", Ints{1, 0, 2}}}).Resize(5, 7);
     },
     "preprocess", 2},
    {"AxesMerged", kNv12,
     [](Steps& s) {
       s.Rgb().Then("reshape", {{"shape", Ints{-1, 3}}});
     },
     "convert_color", 2},
    {"FrameIsWantedToo", kNv12, [](Steps& s) { s.Rgb().Output().Resize(8, 8).Floats(); },
     "convert_color", 2},
    {"Area", kNv12, [](Steps& s) { s.Rgb().Resize(8, 8, "area"); }, "convert_color", 2},
};

TEST(ImageFusionTest, GivesWhatTheStepsGive) {
  const Backend backend("simd");
  SKIP_UNLESS_OK(backend.Available());
  Random random(1);
  for (const Case& c : kCases) {
    SCOPED_TRACE(c.name);
    Graph graph;
    Steps nodes(graph);
    c.build(nodes);
    nodes.Output();
    const GuardedTensor input = RandomTensor(random, Dense(kU8, c.input), Random::Values::kAnyBits);
    const Backend::GraphResult fused = backend.RunGraph(graph, {input}, true);
    const Backend::GraphResult plain = backend.RunGraph(graph, {input}, false);
    EXPECT_EQ(fused.ops[0], c.first);
    EXPECT_EQ(fused.ops.size(), c.nodes) << absl::StrJoin(fused.ops, " ");
    EXPECT_TRUE(AreClose(fused.outputs.back().Values(), plain.outputs.back().Values(), 1e-5, 1e-6));
  }
}

}  // namespace
}  // namespace tensord
