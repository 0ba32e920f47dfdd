// TFLite files of a few operators, well formed or damaged, through the importer.
#include "fuzz.h"
#include "schema_generated.h"

namespace tensord::fuzz {
namespace {

namespace schema = importer::tflite::schema;
using flatbuffers::FlatBufferBuilder;
using flatbuffers::Offset;

constexpr int kTensors = 6;

template <typename Make>
auto Several(FlatBufferBuilder& file, int count, Make make) {
  std::vector<decltype(make())> items(count);
  for (auto& item : items) item = make();
  return file.CreateVector(items);
}

auto Numbers(FlatBufferBuilder& file, Draw& draw, int count) {
  return Several(file, count, [&] { return static_cast<int32_t>(draw.Number()); });
}

auto TensorList(FlatBufferBuilder& file, Draw& draw, int count) {
  return Several(file, count,
                 [&] { return draw.Below(16) == 15 ? draw.Below(9) - 1 : draw.Below(kTensors); });
}

Offset<schema::Sparsity> Sparsity(FlatBufferBuilder& file, Draw& draw) {
  const auto indices = [&] {
    return schema::CreateInts(file, Numbers(file, draw, draw.Below(5))).Union();
  };
  const auto levels = Several(file, 2, [&] {
    const auto segments = indices();
    return schema::CreateLevel(file, draw.Below(2) == 1, draw.Below(4), schema::Indices::Ints,
                               segments, schema::Indices::Ints, indices());
  });
  const auto order = file.CreateVector(std::vector{0, 1});
  return schema::CreateSparsity(file, order, Numbers(file, draw, draw.Below(2)), levels);
}

Offset<schema::Tensor> Tensor(FlatBufferBuilder& file, Draw& draw) {
  const auto shape = Numbers(file, draw, draw.Pick({4, 1, 2, 0, draw.Below(10)}));
  const auto scales =
      Several(file, draw.Pick({0, 1, 2}), [&] { return static_cast<float>(draw.Number()); });
  const auto zero_points = Several(file, draw.Below(3), [&] { return draw.Number(); });
  const auto quantization =
      schema::CreateQuantization(file, 0, 0, scales, zero_points, 0, draw.Below(5));
  const auto sparsity = draw.Below(8) == 7 ? Sparsity(file, draw) : 0;
  return schema::CreateTensor(file, shape,
                              static_cast<schema::Type>(draw.Pick({0, 2, 9, 0, 2, draw.Below(24)})),
                              draw.Pick({1, 1, 1, 0, 2}), 0, quantization, false, sparsity);
}

// Any table of small numbers passes for most kinds of options.
Offset<schema::Operator> Operator(FlatBufferBuilder& file, Draw& draw) {
  const auto inputs = TensorList(file, draw, draw.Below(6));
  const auto outputs = TensorList(file, draw, draw.Pick({1, 1, 1, draw.Below(5)}));
  const auto custom = Several(file, draw.Below(16), [&] { return draw.Any<uint8_t>(); });
  const auto number = [&] { return static_cast<int32_t>(draw.Number()); };
  const auto options =
      schema::CreateStridedSliceOptions(file, number(), number(), number(), number(), number());
  const auto& kinds = schema::EnumValuesOptions();
  return schema::CreateOperator(file, draw.Below(3), inputs, outputs,
                                kinds[draw.Below(std::ssize(kinds))], options.Union(), custom);
}

Offset<schema::SubGraph> SubGraph(FlatBufferBuilder& file, Draw& draw) {
  const auto tensors = Several(file, kTensors, [&] { return Tensor(file, draw); });
  const auto inputs = TensorList(file, draw, draw.Below(3));
  const auto outputs = TensorList(file, draw, draw.Below(3));
  return schema::CreateSubGraph(
      file, tensors, inputs, outputs,
      Several(file, 1 + draw.Below(3), [&] { return Operator(file, draw); }));
}

}  // namespace

void FuzzTflite(Draw& draw) {
  FlatBufferBuilder file;
  const auto codes = Several(file, 3, [&] {
    const auto name = file.CreateString(
        draw.Pick({"TFLite_Detection_PostProcess", "Convolution2DTransposeBias"}));
    return schema::CreateOperatorCode(
        file, 0, name, 1,
        static_cast<schema::Builtin>(draw.Pick({draw.Below(162), draw.Below(162), 32})));
  });
  const auto graphs = Several(file, 1 + draw.Below(2), [&] { return SubGraph(file, draw); });
  const auto buffers = Several(file, 2, [&] {
    std::vector<int32_t> numbers(1024);
    for (int i = 0; i < 8; ++i) numbers[i] = static_cast<int32_t>(draw.Number());
    return schema::CreateBuffer(file,
                                file.CreateVector(reinterpret_cast<const uint8_t*>(numbers.data()),
                                                  numbers.size() * sizeof(int32_t)));
  });
  schema::FinishModelBuffer(file, schema::CreateModel(file, 3, codes, graphs, 0, buffers));
  DamageAndImport(draw, {reinterpret_cast<const char*>(file.GetBufferPointer()), file.GetSize()});
}

}  // namespace tensord::fuzz
