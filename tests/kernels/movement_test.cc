#include <algorithm>
#include <numeric>

#include "absl/strings/str_join.h"
#include "harness.h"

namespace tensord {
namespace {

using enum DType;

GuardedTensor Counting(const Shape& shape, double first = 0) {
  const TensorInfo info = Dense(kF32, shape);
  std::vector<double> values(info.num_elements());
  std::iota(values.begin(), values.end(), first);
  return {info, values};
}

Ints Shuffled(Random& random, Ints values) {
  std::shuffle(values.begin(), values.end(), std::mt19937_64(random.Int(0, 1 << 20)));
  return values;
}

Ints AllAxes(size_t rank) {
  Ints axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

class MovementTest : public BackendTest {
 protected:
  // Of rank 1 or more; now and then empty, or of several windows.
  TensorInfo AnyInfo(int64_t most = 3000) {
    Shape shape = random_.AnyShape(random_.Chance(0.05) ? Scaled(50 * most) : most);
    if (shape.empty()) shape = {1};
    if (random_.Chance(0.04)) shape[AnyAxis(shape)] = 0;
    const DType dtype = GetParam() == "opencl_staged"
                            ? kF32
                            : random_.Pick<DType>({kBool, kF16, kF32, kF32, kI64, kComplex64});
    return Dense(dtype, shape, random_.Pick<int64_t>({1, 1, 1, 1, 3}));
  }
  int64_t AnyAxis(const Shape& shape) { return random_.Int(0, std::ssize(shape) - 1); }
  GuardedTensor Fill(const TensorInfo& info) {
    return RandomTensor(random_, info, Random::Values::kAnyBits);
  }

  Random random_{1};
};

TEST_P(MovementTest, GivesKnownValues) {
  struct Case {
    const char* op;
    Attributes attributes;
    GuardedTensors inputs;
    Shape shape;
    std::vector<double> wanted;  // Of the last output.
  };
  const GuardedTensor row = Counting({3}, 1);
  const GuardedTensor matrix = Counting({2, 3});
  const std::vector<double> same = matrix.Values();
  const auto indices = [](const Shape& shape, const std::vector<double>& values) {
    return GuardedTensor(Dense(kI64, shape), values);
  };
  const auto pad = [](const char* mode, int64_t before, int64_t after) {
    return Attributes{{"mode", mode}, {"pads", Ints{before, after}}, {"value", 9}};
  };
  const Case cases[] = {
      {"copy", {}, {Counting({}, 7)}, {}, {7}},
      {"reshape", {{"shape", Ints{-1, 2}}}, {matrix}, {3, 2}, same},
      {"reshape", {{"shape", Ints{0, 1, -1}}, {"copy_zeros", true}}, {matrix}, {2, 1, 3}, same},
      {"reshape", {{"shape", Ints{5, 0}}}, {Counting({0, 3})}, {5, 0}, {}},
      {"flatten", {{"axis", 2}}, {matrix}, {6, 1}, same},
      {"squeeze", {}, {Counting({1, 2, 1, 3})}, {2, 3}, same},
      {"squeeze", {{"axis", -2}}, {Counting({1, 2, 1, 3})}, {1, 2, 3}, same},
      {"expand_dims", {{"axis", Ints{-1, 1}}}, {matrix}, {2, 1, 3, 1}, same},
      {"expand", {{"shape", Ints{2, 1}}}, {row}, {2, 3}, {1, 2, 3, 1, 2, 3}},
      {"expand", {{"shape", 2}}, {Counting({2, 1})}, {2, 2}, {0, 0, 1, 1}},
      {"tile", {{"repeats", Ints{1, 2}}}, {Counting({2, 2})}, {2, 4}, {0, 1, 0, 1, 2, 3, 2, 3}},
      {"transpose", {}, {matrix}, {3, 2}, {0, 3, 1, 4, 2, 5}},
      {"transpose", {{"axes", Ints{1, 2, 0}}}, {Counting({2, 1, 2})}, {1, 2, 2}, {0, 2, 1, 3}},
      {"concat", {{"axis", -1}}, {Counting({2, 1}, 8), matrix}, {2, 4}, {8, 0, 1, 2, 9, 3, 4, 5}},
      {"split", {{"parts", 2}, {"axis", 1}}, {matrix}, {2, 1}, {2, 5}},
      {"split", {{"parts", 3}, {"sizes", Ints{1, 0, 2}}}, {row}, {2}, {2, 3}},
      {"slice", {{"starts", 1}, {"ends", INT64_MAX}, {"axes", 1}}, {matrix}, {2, 2}, {1, 2, 4, 5}},
      {"slice", {{"starts", 9}, {"ends", INT64_MIN}, {"steps", -2}}, {row}, {2}, {3, 1}},
      {"slice", {{"starts", -9}, {"ends", INT64_MIN}, {"steps", -1}}, {row}, {0}, {}},
      {"slice",
       {{"starts", -9}, {"ends", INT64_MIN}, {"steps", -1}, {"clamp_start", true}},
       {row},
       {1},
       {1}},
      {"slice", {{"starts", -1}, {"ends", 0}, {"steps", INT64_MIN}}, {row}, {1}, {3}},
      {"pad", pad("constant", 1, 2), {row}, {6}, {9, 1, 2, 3, 9, 9}},
      {"pad", pad("constant", -5, 4), {row}, {2}, {9, 9}},
      {"pad", pad("edge", 2, -1), {row}, {4}, {1, 1, 1, 2}},
      {"pad", pad("reflect", 5, 1), {row}, {9}, {2, 1, 2, 3, 2, 1, 2, 3, 2}},
      {"pad", pad("wrap", 4, 1), {row}, {8}, {3, 1, 2, 3, 1, 2, 3, 1}},
      {"pad", pad("wrap", -1, 2), {row}, {4}, {2, 3, 2, 3}},
      {"gather", {{"axis", 1}}, {matrix, indices({}, {-1})}, {2}, {2, 5}},
      {"gather", {}, {row, indices({2, 2}, {1, 3, -3, -4})}, {2, 2}, {2, 0, 1, 0}},
      {"gather_elements", {}, {matrix, indices({1, 2}, {1, -2})}, {1, 2}, {3, 1}},
      {"depth_to_space",
       {{"stride", 2}},
       {Counting({8, 1, 1})},
       {2, 2, 2},
       {0, 2, 4, 6, 1, 3, 5, 7}},
      {"depth_to_space",
       {{"stride", 2}, {"mode", "crd"}},
       {Counting({4, 1, 2})},
       {1, 2, 4},
       {0, 2, 1, 3, 4, 6, 5, 7}},
      {"shape", {{"start", -2}, {"end", 9}}, {Counting({4, 0, 5})}, {2}, {0, 5}},
      {"shape", {{"start", 2}, {"end", 1}}, {matrix}, {0}, {}},
      {"range",
       {{"start", 10}, {"limit", 3}, {"delta", -3}, {"dtype", "i16"}},
       {},
       {3},
       {10, 7, 4}},
      {"range", {{"limit", 1.1}, {"delta", 0.5}, {"dtype", "f16"}}, {}, {3}, {0, 0.5, 1}},
      {"range", {{"limit", -1}}, {}, {0}, {}},
  };
  for (const Case& c : cases) {
    const GuardedTensor got = backend().RunAll(c.op, c.attributes, c.inputs).back();
    EXPECT_EQ(got.info().shape(), c.shape) << c.op;
    EXPECT_TRUE(SameValues(got.Values(), c.wanted)) << c.op << ": " << absl::StrJoin(c.wanted, ",");
  }
}

TEST_P(MovementTest, Reshapes) {
  for (int i = 0; i < Scaled(100); ++i) {
    const TensorInfo info = AnyInfo();
    Shape shape = random_.Chance(0.5) ? Shuffled(random_, info.shape()) : info.shape();
    if (shape[0] % 4 == 0) shape.insert(shape.begin() + 1, 4), shape[0] /= 4;
    ExpectExact(random_, "reshape", {{"shape", shape}}, {Fill(info)});
    ExpectExact(random_, "flatten", {{"axis", AnyAxis(info.shape())}}, {Fill(info)});
  }
}

TEST_P(MovementTest, TransposesAndExpands) {
  for (int i = 0; i < Scaled(100); ++i) {
    const TensorInfo info = AnyInfo();
    ExpectExact(random_, "transpose", {{"axes", Shuffled(random_, AllAxes(info.rank()))}},
                {Fill(info)});
    Shape narrow = info.shape();
    for (int64_t& extent : narrow) extent = random_.Chance(0.5) ? 1 : extent;
    if (narrow[0] == 1) narrow.erase(narrow.begin());
    ExpectExact(random_, "expand", {{"shape", info.shape()}},
                {Fill(Dense(info.dtype(), narrow, info.channels()))});
  }
}

TEST_P(MovementTest, TransposesAndHalvesDenseRowsOfEachSize) {
  if (backend().is_opencl()) return;  // These shapes choose paths of the CPU.
  for (const DType dtype : {kU8, kF16, kF32, kI64}) {
    for (const int64_t columns : {9, 17, 65, 141}) {
      const GuardedTensor input(Dense(dtype, {512, columns}));
      input.Write(random_.Fill(input.info(), Random::Values::kAnyBits));
      const Attributes halve = {{"starts", 0}, {"ends", columns}, {"axes", 1}, {"steps", 2}};
      EXPECT_TRUE(backend().Run("transpose", {}, input).Read() ==
                  Backend("reference").Run("transpose", {}, input).Read());
      EXPECT_TRUE(backend().Run("slice", halve, input).Read() ==
                  Backend("reference").Run("slice", halve, input).Read());
    }
  }
}

TEST_P(MovementTest, SlicesSplitsAndJoins) {
  for (int i = 0; i < Scaled(80); ++i) {
    const TensorInfo info = AnyInfo();
    Ints starts, ends, nodes;
    for (const int64_t extent : info.shape()) {
      nodes.push_back(random_.Pick<int64_t>({1, 1, 1, 2, 3, -1, -2}));
      starts.push_back(random_.Int(0, extent / 3));
      ends.push_back(random_.Int(extent - extent / 3, extent + 1));
      if (nodes.back() < 0) std::swap(starts.back(), ends.back());
    }
    ExpectExact(random_, "slice", {{"starts", starts}, {"ends", ends}, {"steps", nodes}},
                {Fill(info)});

    const int64_t axis = AnyAxis(info.shape());
    Shape shape = info.shape();
    const int64_t first = random_.Int(0, shape[axis]);
    const int64_t second = random_.Int(0, shape[axis] - first);
    const Ints sizes = {first, second, shape[axis] - first - second};
    ExpectExact(random_, "split", {{"parts", 3}, {"axis", axis}, {"sizes", sizes}}, {Fill(info)});
    GuardedTensors parts;
    for (const int64_t size : sizes) {
      shape[axis] = size;
      parts.push_back(Fill(Dense(info.dtype(), shape, info.channels())));
    }
    ExpectExact(random_, "concat", {{"axis", axis}}, parts);
  }
}

TEST_P(MovementTest, PadsAndTiles) {
  for (int i = 0; i < Scaled(150); ++i) {
    const TensorInfo info = AnyInfo(600);
    const size_t rank = info.rank();
    Ints pads(2 * rank);
    Ints repeats(rank, 1);
    for (int n = 0; n < 3; ++n) {
      const int64_t axis = AnyAxis(info.shape());
      for (const size_t side : {size_t{0}, rank})
        pads[side + axis] = random_.Int(info.shape()[axis] > 2 ? -1 : 0, n == 0 ? 9 : 2);
      repeats[axis] = random_.Int(1, n == 0 ? 5 : 2);
    }
    const auto mode = random_.Pick<std::string>({"constant", "edge", "reflect", "wrap"});
    ExpectExact(
        random_, "pad",
        {{"pads", pads}, {"mode", info.num_elements() > 0 ? mode : "constant"}, {"value", 3}},
        {Fill(info)});
    ExpectExact(random_, "tile", {{"repeats", repeats}}, {Fill(info)});
  }
  // More repeated axes than a window has room for.
  ExpectExact(random_, "tile", {{"repeats", Ints(7, 2)}}, {Fill(Dense(kF32, Shape(7, 2)))});
}

TEST_P(MovementTest, PadSaturatesAndQuantizesItsValue) {
  const auto padded = [&](const TensorInfo& info, double value) {
    return Values("pad", {{"pads", Ints{1, 0}}, {"value", value}}, GuardedTensor(info))[0];
  };
  TensorInfo bytes = Dense(kU8, {0});
  EXPECT_EQ(padded(bytes, 1e30), 255);
  EXPECT_EQ(padded(bytes, kNan), 0);
  EXPECT_EQ(padded(Dense(kF16, {0}), -kInf), -kInf);
  bytes.SetQuantization(Quantization::PerTensor(0.5, 100)).OrThrow();
  EXPECT_EQ(padded(bytes, -2), 96);
  bytes.SetQuantization(Quantization{.axis = 0}).OrThrow();  // No channels, so no scales.
  EXPECT_TRUE(Fails(InferAll("pad", {{"pads", Ints{1, 1}}}, {bytes}), "quantized per channel"));
}

TEST_P(MovementTest, GathersAnyIndex) {
  for (int i = 0; i < Scaled(100); ++i) {
    const TensorInfo info = AnyInfo();
    const int64_t axis = AnyAxis(info.shape());
    const auto indices = [&](const Shape& shape) {
      GuardedTensor tensor = Fill(Dense(random_.Pick<DType>({kI32, kI64}), shape));
      std::vector<double> values(tensor.info().num_elements());
      for (double& value : values)
        value = static_cast<double>(random_.Int(-info.shape()[axis] - 1, info.shape()[axis]));
      if (random_.Chance(0.9)) tensor.Write(FromDoubles(tensor.info().dtype(), values));
      return tensor;
    };
    ExpectExact(random_, "gather", {{"axis", axis}},
                {Fill(info), indices(random_.Pick<Shape>({{}, {0}, {5}, {2, 3}}))});
    Shape shape = info.shape();
    for (int64_t& extent : shape) extent -= extent > 1 && random_.Chance(0.3) ? 1 : 0;
    shape[axis] += 2;
    ExpectExact(random_, "gather_elements", {{"axis", axis}}, {Fill(info), indices(shape)});
  }
}

TEST_P(MovementTest, MovesBetweenDepthAndSpace) {
  for (int i = 0; i < Scaled(60); ++i) {
    const int64_t stride = random_.Int(1, 3);
    const Shape shape = {random_.Int(1, 2), stride * stride * random_.Pick<int64_t>({1, 3, 8}),
                         random_.Int(0, 3), stride * stride * random_.Pick<int64_t>({1, 9})};
    const Attributes attributes = {{"stride", stride},
                                   {"mode", random_.Pick<std::string>({"dcr", "crd"})},
                                   {"layout", random_.Pick<std::string>({"nchw", "nhwc"})}};
    const GuardedTensor deep = Fill(Dense(kF32, shape));
    ExpectExact(random_, "depth_to_space", attributes, {deep});
    const GuardedTensor wide = backend().Run("depth_to_space", attributes, deep);
    EXPECT_TRUE(backend().Run("reorg", attributes, wide).Read() == deep.Read());
  }
}

TEST_P(MovementTest, RangesAreTheSameOnEveryDevice) {
  for (const char* dtype : {"f32", "f16", "bf16", "f64"})
    ExpectExact(random_, "range",
                {{"start", -3.3}, {"limit", 90}, {"delta", 0.07}, {"dtype", dtype}}, {});
  ExpectExact(random_, "range", {{"start", 1e15}, {"limit", -1e15}, {"delta", -7e12}}, {});
}

TEST_P(MovementTest, ViewsRunNoKernel) {
  Graph graph;
  std::string x = graph.Add("transpose", {graph.AddInput()}, {{"axes", Ints{0, 2, 3, 1}}});
  x = graph.Add("reshape", {x}, {{"shape", Ints{1, 20, 2, 3}}});
  x = graph.Add("split", {graph.Add("squeeze", {x})}, {{"parts", 2}, {"axis", 1}}, 2)[1];
  x = graph.Add("slice", {x}, {{"starts", -2}, {"ends", 0}, {"steps", -3}});
  x = graph.Add("expand", {graph.Add("copy", {x})}, {{"shape", Ints{4, 1}}});
  graph.AddOutput(graph.Add("flatten", {x}));
  const GuardedTensor input = Counting({1, 6, 4, 5});
  const Backend::GraphResult result = backend().RunGraph(graph, {input}, true);
  EXPECT_EQ(result.ops, std::vector<std::string>{"flatten"});
  EXPECT_TRUE(SameValues(result.outputs[0].Values(),
                         Backend("reference").RunGraph(graph, {input}, false).outputs[0].Values()));
}

INSTANTIATE_FOR_BACKENDS(MovementTest);

TEST(MovementRulesTest, RefusalsNameTheCause) {
  struct Case {
    const char* op;
    Attributes attributes;
    const char* says;
    std::vector<TensorInfo> inputs = {Dense(kF32, {2, 3})};
  };
  const TensorInfo matrix = Dense(kF32, {2, 3});
  constexpr int64_t kHuge = int64_t{1} << 59;
  const Case cases[] = {
      {"reshape", {{"shape", Ints{4, -1}}}, "must hold the 6 elements"},
      {"reshape", {{"shape", Ints{-1, -1}}}, "but for one -1"},
      {"reshape", {{"shape", Ints{kHuge, kHuge, -1}}}, "must hold the 6 elements"},
      {"reshape", {{"shape", Ints{0, -1}}}, "could be any extent"},
      {"reshape", {{"shape", Ints{1, 1, 0}}, {"copy_zeros", true}}, "no axis 2 to copy"},
      {"flatten", {{"axis", 3}}, "from -2 to 2"},
      {"squeeze", {{"axis", 1}}, "has extent 3"},
      {"expand_dims", {{"axis", Ints{1, -3}}}, "axis 1 is given twice"},
      {"expand_dims", {{"axis", AllAxes(7)}}, "rank would be 9"},
      {"expand", {{"shape", Ints{2}}}, "must broadcast"},
      {"expand", {{"shape", Ints{-1, 2, 3}}}, "dimension 0 is -1"},
      {"expand", {{"shape", Ints{kHuge, 2, 3}}}, "overflows"},
      {"tile", {{"repeats", 2}}, "one for each axis"},
      {"tile", {{"repeats", Ints{1, INT64_MAX}}}, "not overflow"},
      {"transpose", {{"axes", 0}}, "must name each axis"},
      {"concat", {}, "input 1 is f32[2,2]", {matrix, Dense(kF32, {2, 2})}},
      {"concat", {}, "input 1 is i32[2,3]", {matrix, Dense(kI32, {2, 3})}},
      {"split", {{"parts", INT64_MAX}}, "from 1 to 1024"},
      {"split", {{"parts", 4}}, "must fill all but the last"},
      {"split", {{"parts", 2}, {"sizes", Ints{1, 2}}}, "add up to the axis's extent, 2"},
      {"slice", {{"starts", 0}, {"ends", Ints{1, 1}}}, "ends has 2 values"},
      {"slice", {{"starts", 0}, {"ends", 1}, {"steps", 0}}, "step along axis 0 is 0"},
      {"pad", {{"pads", Ints{1, 1}}}, "it must have 4"},
      {"pad", {{"pads", Ints{INT64_MIN, 0, 0, 0}}}, "at most 2^60"},
      {"pad", {{"pads", Ints{-2, 0, -1, 0}}}, "more than the 2 elements"},
      {"pad", {{"pads", Ints{-2, 0, 1, 0}}, {"mode", "wrap"}}, "keeps no element"},
      {"gather", {}, "must be plain i32 or i64", {matrix, matrix}},
      {"gather_elements", {}, "no greater extents", {matrix, Dense(kI32, {2, 4})}},
      {"depth_to_space", {{"stride", 2}}, "must divide depth 6", {Dense(kU8, {6, 1, 1})}},
      {"depth_to_space", {{"stride", INT64_MAX}}, "overflows", {Dense(kU8, {0, 2, 2})}},
      {"range", {{"limit", 1}, {"delta", 0}}, "delta is 0", {}},
      {"range", {{"limit", kNan}}, "must be finite", {}},
      {"range", {{"limit", 0.5}}, "must be whole", {}},
      {"range", {{"limit", 300}, {"dtype", "u8"}}, "from 0 to 299", {}},
  };
  for (const Case& c : cases) EXPECT_TRUE(Fails(InferAll(c.op, c.attributes, c.inputs), c.says));
}

}  // namespace
}  // namespace tensord
