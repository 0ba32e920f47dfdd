// Models of a few nodes, well formed or damaged, through the importer.
#include <algorithm>

#include "fuzz.h"
#include "importers/onnx/converters.h"

namespace tensord::fuzz {
namespace {

// Protobuf's wire format. The fields' numbers are those of onnx.proto.
std::string Varint(uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7) bytes += static_cast<char>(value | 0x80);
  return bytes + static_cast<char>(value);
}
std::string Number(int field, int64_t value) { return Varint(field * 8) + Varint(value); }
std::string Text(int field, const std::string& bytes) {
  return Varint(field * 8 + 2) + Varint(bytes.size()) + bytes;
}

std::string Name(Draw& draw) { return draw.Pick({"a", "b", "c", "a", "b", "c", "d", ""}); }
int Type(Draw& draw) { return draw.Pick({1, 7, 1, 7, 9, 10, 2, draw.Below(30)}); }

std::string Tensor(Draw& draw, const std::string& name) {
  const int type = Type(draw);
  std::string tensor = Text(8, name) + Number(2, type);
  int64_t count = 1;
  for (int rank = draw.Below(3); rank > 0; --rank) {
    const int64_t extent = draw.Number();
    tensor += Number(1, extent);
    count *= std::clamp<int64_t>(extent, 0, 8);
  }
  if (draw.Below(16) == 15) return tensor + Number(14, 1) + Text(13, Text(1, "location"));
  if (type == 1) return tensor + Text(9, draw.Bytes(4 * count));
  for (; count > 0; --count) tensor += Number(type == 7 ? 7 : 5, draw.Number());
  return tensor;
}

std::string Sparse(Draw& draw) {
  std::string sparse = Text(1, Tensor(draw, "d"));
  sparse += Text(2, Tensor(draw, ""));
  return sparse + Number(3, draw.Number());
}

std::string Attribute(Draw& draw) {
  std::string attribute = Text(
      1, draw.Pick({"axis",         "axes", "value",     "to",         "kernel_shape", "pads",
                    "output_shape", "size", "blocksize", "num_groups", "batch_dims",   "block_size",
                    "equation",     "mode", "p",         "k",          "alpha",        "start",
                    "end",          "perm", "split",     "starts",     "ends",         "transA"}));
  switch (draw.Below(8)) {
    case 0:
      for (int count = draw.Below(5); count > 0; --count) attribute += Number(8, draw.Number());
      return attribute + Number(20, 7);
    case 1:
      return attribute + Number(20, 4) + Text(5, Tensor(draw, ""));
    case 2:
      return attribute + Number(20, 3) + Text(4, draw.Pick({"ab,bc->ca", "a,a", "->", "edge"}));
    case 3:
      return attribute + Number(20, 1) + Varint(2 * 8 + 5) + draw.Bytes(4);
    case 4:
      return attribute + Text(21, "axis");
    default:
      return attribute + Number(20, 2) + Number(3, draw.Number());
  }
}

// "F" is the model's function.
std::vector<std::string> OperatorNames() {
  using namespace importer;
  std::vector<std::string> names = {"If", "F", "If", "F", "Loop"};
  for (const auto family :
       {ElementwiseConverters, MovementConverters, IndexingConverters, ReductionConverters,
        NetworkConverters, NormalizationConverters, QuantizedConverters, EinsumConverters,
        ControlConverters, RecurrentConverters, AttentionConverters, SignalConverters,
        SamplingConverters, LossConverters}) {
    for (const Converter& converter : family()) names.emplace_back(converter.name);
  }
  return names;
}

std::string Nodes(Draw& draw, int field, int depth) {
  static const std::vector<std::string> kNames = OperatorNames();
  std::string nodes;
  for (int count = 1 + draw.Below(3); count > 0; --count) {
    const std::string& op = kNames[draw.Below(static_cast<int>(kNames.size()))];
    std::string node = Text(4, op);
    for (int i = draw.Pick({1, 2, 1, 2, 3, draw.Below(10)}); i > 0; --i)
      node += Text(1, Name(draw));
    for (int i = draw.Pick({1, 1, 1, draw.Below(4)}); i > 0; --i) node += Text(2, Name(draw));
    while (draw.Below(3) == 2) node += Text(5, Attribute(draw));
    for (const char* branch : {"then_branch", "else_branch", "body"}) {
      const bool is_body = branch[0] == 'b';
      if (depth > 2 || (is_body ? op != "Loop" && op != "Scan" : op != "If")) continue;
      std::string graph = Nodes(draw, 1, depth + 1) + Text(12, Text(1, "a"));
      for (int i = is_body ? draw.Below(4) : 0; i > 0; --i)
        graph += Text(11, Text(1, Name(draw))) + Text(12, Text(1, Name(draw)));
      node += Text(5, Text(1, branch) + Number(20, 5) + Text(6, graph));
    }
    nodes += Text(field, node);
  }
  return nodes;
}

std::string Model(Draw& draw) {
  std::string graph = Nodes(draw, 1, 0);
  std::string shape;
  for (int rank = draw.Below(5); rank > 0; --rank) shape += Text(1, Number(1, draw.Number()));
  graph += Text(11, Text(1, "a") + Text(2, Text(1, Number(1, Type(draw)) + Text(2, shape))));
  for (const char* name : {"b", "c"}) graph += Text(5, Tensor(draw, name));
  graph += Text(15, Sparse(draw));
  for (int count = 1 + draw.Below(2); count > 0; --count) graph += Text(12, Text(1, Name(draw)));
  std::string function = Text(1, "F") + Text(4, "a") + Text(4, "b") + Text(5, "a");
  function += Nodes(draw, 7, 0);
  function += Text(11, Attribute(draw));
  return Text(7, graph) + Text(25, function) + Text(8, Number(2, 30 - draw.Below(31)));
}

}  // namespace

void FuzzOnnx(Draw& draw) { DamageAndImport(draw, Model(draw)); }

}  // namespace tensord::fuzz
