// tensord._core: the C++ client, for the Python package. _core.pyi describes it.
#include <pybind11/stl.h>

#include "handles.h"
#include "models.h"
#include "sessions.h"

namespace tensord::python {
namespace {

template <bool kInBackground>
Running Start(const ProgramHandle& program, py::tuple inputs, py::tuple outputs,
              const std::string& device, const std::string& priority, std::optional<double> timeout,
              std::optional<std::pair<double, int64_t>> quantization) {
  return {*program.get(),
          std::move(inputs),
          std::move(outputs),
          MakeRunOptions(device, priority, timeout),
          quantization
              ? std::optional(Quantization::PerTensor(quantization->first, quantization->second))
              : std::nullopt,
          kInBackground};
}

py::list Describe(const std::vector<OperatorDescription>& operators) {
  py::list all;
  for (const OperatorDescription& op : operators) {
    py::list attributes;
    for (const AttributeDescription& a : op.attributes)
      attributes.append(py::make_tuple(a.name, AttributeTypeName(a.type), a.help, a.required,
                                       a.default_value, a.choices));
    py::list types;
    for (const DType dtype : op.types) {
      if (!NumPyName(dtype).empty()) types.append(NumPyName(dtype));
    }
    all.append(py::make_tuple(op.name, op.help, op.inputs, op.outputs, attributes, types,
                              op.optional_inputs, op.repeats_input, op.outputs_from, op.in_place));
  }
  return all;
}

void BindGraph(py::module_& module) {
  py::class_<Graph>(module, "Graph")
      .def(py::init())
      .def("add_input", [](Graph& self) { return self.AddInput(); })
      .def("add_constant",
           [](Graph& self, const py::object& array) {
             const Tensor tensor = ToTensor(array, false);
             return self.AddConstant(tensor.info(), tensor.memory());
           })
      .def("add",
           [](Graph& self, std::string op, std::vector<std::string> inputs, Attributes attributes,
              std::map<std::string, std::string> computed, int results) {
             auto names =
                 self.Add(std::move(op), std::move(inputs), std::move(attributes), results);
             self.nodes.back().computed = std::move(computed);
             return names;
           })
      .def("add_output", &Graph::AddOutput);
}

void BindClient(py::module_& module) {
  const auto connect = [](const std::string& target, double reconnect_timeout, std::string tls_ca,
                          std::string tls_cert, std::string tls_key, std::string token_file) {
    const ClientOptions options = {true,
                                   std::chrono::ceil<std::chrono::milliseconds>(
                                       Microseconds("reconnect_timeout", reconnect_timeout)),
                                   std::move(tls_ca),
                                   std::move(tls_cert),
                                   std::move(tls_key),
                                   std::move(token_file)};
    return ClientHandle(WithoutGil([&] { return Client::Connect(target, options); }).value());
  };
  const auto prepare = [](const ClientHandle& self, Graph graph, double batch_window) {
    graph.batch_window = Microseconds("batch_window", batch_window);
    return ProgramHandle(
        self.Use([&](const Client& client) { return client.Prepare(graph); }).value());
  };
  py::class_<ClientHandle>(module, "Client")
      .def(py::init(connect))
      .def("close", &ClientHandle::Close)
      .def("is_local", [](const ClientHandle& self) { return self.get()->is_local(); })
      .def("completion_fd", [](const ClientHandle& self) { return self.get()->completion_fd(); })
      .def("clear_completions", [](const ClientHandle& self) { self.get()->ClearCompletions(); })
      .def("allocate",
           [](const ClientHandle& self, int64_t size) {
             return std::make_unique<Memory>(
                 self.Use([&](const Client& client) { return client.Allocate(DType::kU8, {size}); })
                     .value());
           })
      .def("operators",
           [](const ClientHandle& self) {
             return Describe(
                 self.Use([&](const Client& client) { return client.ListOperators(); }).value());
           })
      .def("info",
           [](const ClientHandle& self) {
             const DaemonInfo info =
                 self.Use([&](const Client& client) { return client.Info(); }).value();
             return py::make_tuple(info.version, info.threads, info.opencl_device, info.limits,
                                   info.counters);
           })
      .def("operator",
           [](const ClientHandle& self, std::string op, Attributes attributes) {
             return ProgramHandle(self.get()->Operator(std::move(op), std::move(attributes)));
           })
      .def("prepare", prepare);
}

void Bind(py::module_& module) {
  py::register_exception_translator([](std::exception_ptr thrown) {
    try {
      std::rethrow_exception(std::move(thrown));
    } catch (const StatusError& error) {
      const py::object raised =
          py::module_::import("tensord._errors").attr("from_status")(py::bytes(error.what()));
      PyErr_SetObject(py::type::handle_of(raised).ptr(), raised.ptr());
    }
  });
  py::class_<Memory>(module, "Memory", py::buffer_protocol()).def_buffer(&Memory::Describe);
  module.def("import_memory",
             [](int fd) { return std::make_unique<Memory>(Tensor::Import(fd).value()); });
  module.def("export_array", [](const py::object& array) {
    const Tensor tensor = ToTensor(array, false);
    const Tensor::Place place = tensor.Export().value();
    return std::pair(place.fd, place.offset + tensor.info().offset());
  });
  py::class_<Running>(module, "Running")
      .def("ready", &Running::Ready)
      .def("cancel", &Running::Cancel)
      .def("wait", &Running::Wait);
  py::class_<ProgramHandle>(module, "Program")
      .def("close", &ProgramHandle::Close)
      .def("start", Start<true>)
      .def("run",
           [](const ProgramHandle& self, py::tuple inputs, py::tuple outputs,
              const std::string& device, const std::string& priority, std::optional<double> timeout,
              std::optional<std::pair<double, int64_t>> quantization) {
             return Start<false>(self, std::move(inputs), std::move(outputs), device, priority,
                                 timeout, quantization)
                 .Wait();
           });
  BindGraph(module);
  BindClient(module);
  BindModels(module);
  BindSessions(module);
}

}  // namespace
}  // namespace tensord::python

PYBIND11_MODULE(_core, module) { tensord::python::Bind(module); }
