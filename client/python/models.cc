#include "models.h"

#include <pybind11/stl.h>

#include <functional>

#include "handles.h"

namespace tensord::python {
namespace {

py::list Texts(const std::vector<std::string>& all) {
  py::list texts;
  for (const std::string& bytes : all) texts.append(Text(bytes));
  return texts;
}

py::list Describe(const std::vector<ModelDescription::Port>& ports) {
  py::list rows;
  for (const ModelDescription::Port& port : ports) {
    const Quantization quantization = port.quantization.value_or(Quantization());
    rows.append(py::make_tuple(Text(port.name), NumPyName(port.dtype), port.shape,
                               Texts(port.extent_names), port.count_output, port.usual_shape,
                               quantization.scales, quantization.zero_points, port.index));
  }
  return rows;
}

py::tuple Describe(const ModelDescription::Metadata& metadata) {
  py::dict custom;
  for (const auto& [key, value] : metadata.custom) custom[Text(key)] = Text(value);
  return py::make_tuple(Text(metadata.producer_name), Text(metadata.domain),
                        Text(metadata.description), Text(metadata.graph_name),
                        Text(metadata.graph_description), metadata.version.value_or(INT64_MAX),
                        custom);
}

py::tuple Describe(const ModelDescription& model) {
  return py::make_tuple(Text(model.name), Describe(model.inputs), Describe(model.outputs),
                        Texts(model.notes), model.weight_bytes, Describe(model.metadata),
                        Describe(model.overridable));
}

// `source` is the bytes of a file if `parse`, and otherwise its path.
ModelHandle Load(const ClientHandle& client, const std::string& source, bool parse, bool half) {
  const Precision precision = half ? Precision::kF16 : Precision::kF32;
  const auto load = [&](const Client& held) {
    return parse ? Model::Parse(held, source, precision) : Model::Load(held, source, precision);
  };
  return ModelHandle(client.Use(load).value());
}

ModelHandle Find(const ClientHandle& client, const std::string& name) {
  return ModelHandle(
      client.Use([&](const Client& held) { return Model::Find(held, name); }).value());
}

Tensors ToTensors(const py::tuple& inputs) {
  Tensors tensors;
  for (const py::handle array : inputs) tensors.push_back(ToTensor(array, false));
  return tensors;
}

ProgramHandle ProgramFor(const ModelHandle& self, const py::tuple& inputs) {
  const Tensors tensors = ToTensors(inputs);
  return ProgramHandle(
      self.Use([&](const Model& model) { return model.ProgramFor(tensors); }).value());
}

py::object OutputShapes(const ModelHandle& self, const py::tuple& inputs) {
  std::vector<TensorInfo> infos;
  for (const Tensor& tensor : ToTensors(inputs)) infos.push_back(tensor.info());
  const CallDescription call =
      ProgramFor(self, inputs)
          .Use([&](const Program& program) { return program.Describe(infos); })
          .value();
  py::list shapes;
  for (const TensorInfo& output : call.outputs) shapes.append(output.shape());
  return shapes;
}

py::list Profile(const ModelHandle& self, const py::tuple& inputs, const std::string& device,
                 const std::string& priority) {
  RunOptions options = MakeRunOptions(device, priority);
  options.profile = true;
  const RunResult result =
      Running(*ProgramFor(self, inputs).get(), inputs, ToTensors(inputs), options).WaitForResult();
  return LayerRows(result);
}

}  // namespace

void BindModels(py::module_& module) {
  py::class_<ModelHandle>(module, "Model")
      .def("close", &ModelHandle::Close)
      .def("describe", [](const ModelHandle& self) { return Describe(self.get()->description()); })
      .def("program_for", ProgramFor)
      .def("output_shapes", OutputShapes)
      .def("profile", Profile)
      .def("overriding",
           [](const ModelHandle& self, const std::vector<std::string>& names) {
             return ModelHandle(
                 self.Use([&](const Model& model) { return model.Overriding(names); }).value());
           })
      .def("resizable",
           [](const ModelHandle& self) {
             return ModelHandle(self.Use(std::mem_fn(&Model::Resizable)).value());
           })
      .def("add_to",
           [](const ModelHandle& self, Graph& graph, const std::vector<std::string>& inputs) {
             const std::vector<std::string> added = self.get()->AddTo(graph, inputs).value();
             py::list names;
             for (const std::string& name : added)
               names.append(py::bytes(name));  // Perhaps not UTF-8.
             return names;
           })
      .def("release_pages", [](const ModelHandle& self) { self.get()->ReleasePages(); })
      .def("publish", [](const ModelHandle& self, const std::string& name) {
        self.Use([&](const Model& model) { return model.Publish(name); }).OrThrow();
      });
  module.def("load_model", Load);
  module.def("find_model", Find);
  module.def("unpublish", [](const ClientHandle& client, const std::string& name) {
    client.Use([&](const Client& held) { return held.Unpublish(name); }).OrThrow();
  });
  module.def("list_models", [](const ClientHandle& client) {
    const std::vector<ModelDescription> models =
        client.Use([](const Client& held) { return held.ListModels(); }).value();
    py::list rows;
    for (const ModelDescription& model : models) rows.append(Describe(model));
    return rows;
  });
}

}  // namespace tensord::python
