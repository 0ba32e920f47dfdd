#include "tools/onnxruntime/fused_node.h"

#include <algorithm>
#include <cstring>

#include "tools/onnxruntime/partitions.h"

namespace tensord::provider {
namespace {

size_t PlaceOf(const tensord_port_t* port, const std::vector<const OrtValueInfo*>& values) {
  const std::string name = tensord_port_name(port);
  const auto found = std::ranges::find(values, name, NameOf);
  if (found == values.end()) throw std::runtime_error("the fused node lacks '" + name + "'");
  return found - values.begin();
}

// Tensors in the form that the C interface takes.
struct Tensors {
  explicit Tensors(size_t count) : all(count) {}
  Tensors(const Tensors&) = delete;
  Tensors& operator=(const Tensors&) = delete;
  ~Tensors() { std::ranges::for_each(all, tensord_tensor_destroy); }

  std::vector<tensord_tensor_t*> all;
};

}  // namespace

FusedNode::FusedNode(const OrtNode* node, std::shared_ptr<const tensord_model_t> model,
                     std::shared_ptr<const tensord_options_t> options)
    : model_(std::move(model)), options_(std::move(options)) {
  const auto inputs = List(api->Node_GetNumInputs, api->Node_GetInputs, node);
  for (size_t i = 0; i < tensord_model_num_inputs(model_.get()); ++i)
    inputs_.push_back(PlaceOf(tensord_model_input(model_.get(), i), inputs));
  const auto outputs = List(api->Node_GetNumOutputs, api->Node_GetOutputs, node);
  for (size_t i = 0; i < tensord_model_num_outputs(model_.get()); ++i)
    outputs_.push_back(PlaceOf(tensord_model_output(model_.get(), i), outputs));
}

void FusedNode::Run(OrtKernelContext* context) const {
  tensord_error_t* error = nullptr;
  Tensors inputs(inputs_.size());
  for (size_t i = 0; i < inputs_.size(); ++i) {
    const OrtValue* value = Get(api->KernelContext_GetInput, context, inputs_[i]);
    const std::vector<int64_t> shape = TypeOf(value).shape;
    inputs.all[i] = tensord_tensor_borrow(const_cast<void*>(Get(api->GetTensorData, value)),
                                          tensord_port_dtype(tensord_model_input(model_.get(), i)),
                                          shape.data(), nullptr, shape.size(), &error);
    Check(error);
  }
  Tensors outputs(outputs_.size());
  tensord_model_run(model_.get(), options_.get(), inputs.all.data(), inputs.all.size(),
                    outputs.all.data(), outputs.all.size(), &error);
  Check(error);
  for (size_t i = 0; i < outputs_.size(); ++i) {
    const tensord_tensor_t* result = outputs.all[i];
    OrtValue* value = Get(api->KernelContext_GetOutput, context, outputs_[i],
                          tensord_tensor_shape(result), tensord_tensor_rank(result));
    const size_t size = tensord_tensor_size(result);
    if (size != Get(api->GetTensorSizeInBytes, value))
      throw std::runtime_error("tensord gave an output of another type than the model declares");
    if (size > 0)
      std::memcpy(Get(api->GetTensorMutableData, value), tensord_tensor_data(result), size);
  }
}

}  // namespace tensord::provider
