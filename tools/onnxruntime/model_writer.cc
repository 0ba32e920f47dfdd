#include "tools/onnxruntime/model_writer.h"

#include <algorithm>
#include <set>

#include "onnx.pb.h"

namespace tensord::provider {
namespace {

using Values = std::vector<const OrtValueInfo*>;

// With those that its subgraphs take from around it.
Values AllInputsOf(const OrtNode* node) {
  Values values = List(api->Node_GetNumInputs, api->Node_GetInputs, node);
  for (const OrtValueInfo* value :
       List(api->Node_GetNumImplicitInputs, api->Node_GetImplicitInputs, node))
    values.push_back(value);
  std::erase(values, nullptr);
  return values;
}

void WriteTensor(const OrtValue* value, onnx::TensorProto& tensor) {
  const auto [element, shape] = TypeOf(value);
  tensor.set_data_type(element);  // The two enums have the same values.
  tensor.mutable_dims()->Add(shape.begin(), shape.end());
  const size_t size = Get(api->GetTensorSizeInBytes, value);
  if (size > 0) tensor.set_raw_data(Get(api->GetTensorData, value), size);
}

void WriteInitializer(const OrtValueInfo* value, onnx::GraphProto& graph) {
  onnx::TensorProto& tensor = *graph.add_initializer();
  tensor.set_name(NameOf(value));
  WriteTensor(Get(api->ValueInfo_GetInitializerValue, value), tensor);
}

// Extents are left out unless `with_shape`: ONNX Runtime lets a file be wrong about all but those
// of its inputs. The rank stays, since many operators cannot be translated without it.
void WriteValue(const OrtValueInfo* value, bool with_shape, onnx::ValueInfoProto& proto) {
  proto.set_name(NameOf(value));
  const OrtTypeInfo* type = Get(api->GetValueInfoTypeInfo, value);
  if (Get(api->GetOnnxTypeFromTypeInfo, type) != ONNX_TYPE_TENSOR)
    throw std::runtime_error("the value '" + proto.name() + "' is not a tensor");
  const OrtTensorTypeAndShapeInfo* info = Get(api->CastTypeInfoToTensorInfo, type);
  onnx::TypeProto::Tensor& tensor = *proto.mutable_type()->mutable_tensor_type();
  tensor.set_elem_type(Get(api->GetTensorElementType, info));
  // A scalar cannot be told from a tensor of unknown rank, so neither gets a shape.
  for (const int64_t extent : List(api->GetDimensionsCount, api->GetDimensions, info)) {
    onnx::TensorShapeProto::Dimension& dimension = *tensor.mutable_shape()->add_dim();
    if (extent >= 0 && with_shape) dimension.set_dim_value(extent);
  }
}

template <typename T>
std::vector<T> ReadAttribute(const OrtOpAttr* attribute, OrtOpAttrType type) {
  size_t size = 0;
  // With no room, it fails and gives the size.
  api->ReleaseStatus(api->ReadOpAttr(attribute, type, nullptr, 0, &size));
  std::vector<T> values(size / sizeof(T));
  if (size > 0) Check(api->ReadOpAttr(attribute, type, values.data(), size, &size));
  return values;
}

void WriteAttribute(const OrtOpAttr* attribute, OrtOpAttrType type, onnx::AttributeProto& proto) {
  using Proto = onnx::AttributeProto;
  proto.set_name(Get(api->OpAttr_GetName, attribute));
  switch (type) {
    case ORT_OP_ATTR_INT:
      proto.set_type(Proto::INT);
      return proto.set_i(ReadAttribute<int64_t>(attribute, type).at(0));
    case ORT_OP_ATTR_FLOAT:
      proto.set_type(Proto::FLOAT);
      return proto.set_f(ReadAttribute<float>(attribute, type).at(0));
    case ORT_OP_ATTR_INTS:
      for (const int64_t value : ReadAttribute<int64_t>(attribute, type)) proto.add_ints(value);
      return proto.set_type(Proto::INTS);
    case ORT_OP_ATTR_FLOATS:
      for (const float value : ReadAttribute<float>(attribute, type)) proto.add_floats(value);
      return proto.set_type(Proto::FLOATS);
    case ORT_OP_ATTR_STRING: {
      const std::vector<char> text = ReadAttribute<char>(attribute, type);
      proto.set_s({text.begin(), std::ranges::find(text, '\0')});
      return proto.set_type(Proto::STRING);
    }
    case ORT_OP_ATTR_STRINGS: {
      std::string text;  // Each ends with a zero.
      for (const char c : ReadAttribute<char>(attribute, type))
        c == '\0' ? proto.add_strings(std::exchange(text, "")) : text.push_back(c);
      return proto.set_type(Proto::STRINGS);
    }
    case ORT_OP_ATTR_TENSOR: {
      const Owned<OrtValue> tensor(Get(api->OpAttr_GetTensorAttributeAsOrtValue, attribute),
                                   api->ReleaseValue);
      WriteTensor(tensor.get(), *proto.mutable_t());
      return proto.set_type(Proto::TENSOR);
    }
    default:
      throw std::runtime_error("the attribute '" + proto.name() + "' is of an unknown kind");
  }
}

class Writer {
 public:
  void WriteNode(const OrtNode* node, onnx::GraphProto& graph) {
    onnx::NodeProto& proto = *graph.add_node();
    proto.set_name(Get(api->Node_GetName, node));
    proto.set_op_type(Get(api->Node_GetOperatorType, node));
    proto.set_domain(*domains_.insert(Get(api->Node_GetDomain, node)).first);
    for (const OrtValueInfo* value : List(api->Node_GetNumInputs, api->Node_GetInputs, node))
      proto.add_input(NameOf(value));
    for (const OrtValueInfo* value : List(api->Node_GetNumOutputs, api->Node_GetOutputs, node))
      proto.add_output(NameOf(value));
    for (const OrtOpAttr* each : List(api->Node_GetNumAttributes, api->Node_GetAttributes, node)) {
      const OrtOpAttrType type = Get(api->OpAttr_GetType, each);
      if (type != ORT_OP_ATTR_GRAPH) WriteAttribute(each, type, *proto.add_attribute());
    }
    const size_t count = Get(api->Node_GetNumSubgraphs, node);
    if (count > 0 && !fuses_subgraphs)
      throw std::runtime_error("a branch or a loop needs ONNX Runtime 1.27 or later");
    std::vector<const OrtGraph*> subgraphs(count);
    std::vector<const char*> names(count);
    if (count > 0) Check(api->Node_GetSubgraphs(node, subgraphs.data(), count, names.data()));
    for (size_t i = 0; i < count; ++i) {
      onnx::AttributeProto& attribute = *proto.add_attribute();
      attribute.set_name(names[i]);
      attribute.set_type(onnx::AttributeProto::GRAPH);
      WriteSubgraph(subgraphs[i], *attribute.mutable_g());
    }
  }

  void WriteOperatorSets(const OrtGraph* graph, onnx::ModelProto& model) const {
    const size_t count = Get(api->Graph_GetNumOperatorSets, graph);
    std::vector<const char*> domains(count);
    std::vector<int64_t> versions(count);
    Check(api->Graph_GetOperatorSets(graph, domains.data(), versions.data(), count));
    for (size_t i = 0; i < count; ++i) {
      if (!domains_.contains(domains[i])) continue;
      onnx::OperatorSetIdProto& set = *model.add_opset_import();
      set.set_domain(domains[i]);
      set.set_version(versions[i]);
    }
  }

 private:
  void WriteSubgraph(const OrtGraph* graph, onnx::GraphProto& proto) {
    proto.set_name(Get(api->Graph_GetName, graph));
    for (const OrtValueInfo* value : List(api->Graph_GetNumInputs, api->Graph_GetInputs, graph))
      WriteValue(value, false, *proto.add_input());
    for (const OrtValueInfo* value : List(api->Graph_GetNumOutputs, api->Graph_GetOutputs, graph))
      WriteValue(value, true, *proto.add_output());
    for (const OrtValueInfo* value :
         List(api->Graph_GetNumInitializers, api->Graph_GetInitializers, graph)) {
      if (!Get(api->ValueInfo_IsFromOuterScope, value)) WriteInitializer(value, proto);
    }
    for (const OrtNode* node : List(api->Graph_GetNumNodes, api->Graph_GetNodes, graph))
      WriteNode(node, proto);
  }

  std::set<std::string> domains_ = {""};  // Those that the nodes use.
};

// The names of the values that the graph's outputs and its other nodes take.
std::set<std::string> TakenOutside(const OrtGraph* graph, std::span<const OrtNode* const> nodes) {
  std::set<std::string> names;
  for (const OrtValueInfo* value : List(api->Graph_GetNumOutputs, api->Graph_GetOutputs, graph))
    names.insert(NameOf(value));
  const std::set<const OrtNode*> inside(nodes.begin(), nodes.end());
  for (const OrtNode* node : List(api->Graph_GetNumNodes, api->Graph_GetNodes, graph)) {
    if (inside.contains(node)) continue;
    for (const OrtValueInfo* value : AllInputsOf(node)) names.insert(NameOf(value));
  }
  return names;
}

}  // namespace

std::string WriteModel(const OrtGraph* graph, std::span<const OrtNode* const> nodes) {
  onnx::ModelProto model;
  model.set_ir_version(std::max<int64_t>(Get(api->Graph_GetOnnxIRVersion, graph), 4));
  onnx::GraphProto& proto = *model.mutable_graph();
  proto.set_name(Get(api->Graph_GetName, graph));
  const std::set<std::string> wanted = TakenOutside(graph, nodes);
  std::set<std::string> known;
  Writer writer;
  for (const OrtNode* node : nodes) {
    for (const OrtValueInfo* value : AllInputsOf(node)) {
      if (!known.insert(NameOf(value)).second) continue;
      if (Get(api->ValueInfo_IsConstantInitializer, value)) {
        WriteInitializer(value, proto);
      } else {
        WriteValue(value, Get(api->ValueInfo_IsRequiredGraphInput, value), *proto.add_input());
      }
    }
    writer.WriteNode(node, proto);
    for (const OrtValueInfo* value : List(api->Node_GetNumOutputs, api->Node_GetOutputs, node)) {
      known.insert(NameOf(value));
      if (wanted.contains(NameOf(value))) WriteValue(value, false, *proto.add_output());
    }
  }
  writer.WriteOperatorSets(graph, model);
  std::string bytes;
  if (!model.SerializeToString(&bytes)) throw std::runtime_error("the nodes hold over 2 GB");
  return bytes;
}

}  // namespace tensord::provider
