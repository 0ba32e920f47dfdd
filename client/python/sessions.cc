#include "sessions.h"

#include <pybind11/stl.h>

#include "handles.h"

namespace tensord::python {
namespace {

class Session {
 public:
  Session(py::object model, py::tuple input_names, py::dict output_places,
          const std::string& device, const std::string& priority)
      : owner_(std::move(model)),
        model_(owner_.cast<const ModelHandle&>()),
        input_names_(std::move(input_names)),
        output_places_(std::move(output_places)),
        options_(MakeRunOptions(device, priority)) {}

  // None, and nothing is run, unless `feed` is a dict of a plain array for each input and nothing
  // else, and `names` is None or a list of the names of outputs. Unless `profiles` is None, the
  // run's layers are timed, and their list is appended to it.
  py::object Run(py::handle names, py::handle feed, py::handle run_options,
                 py::handle profiles) const {
    if (!PyDict_CheckExact(feed.ptr()) || py::len(feed) != input_names_.size()) return py::none();
    const std::optional<std::vector<size_t>> places = PlacesOf(names);
    if (!places) return py::none();
    py::tuple arrays(input_names_.size());
    Tensors inputs;
    for (const py::handle name : input_names_) {
      const py::handle array = PyDict_GetItem(feed.ptr(), name.ptr());
      if (!array || !IsPlainArray(array)) return py::none();
      arrays[inputs.size()] = array;
      inputs.push_back(ToTensor(array, false));
    }
    const std::shared_ptr<const Model> model = model_.get();
    const Program program = WithoutGil([&] { return model->ProgramFor(inputs); }).value();
    RunOptions options = options_;
    options.profile = !profiles.is_none();
    RunResult result =
        Running(program, std::move(arrays), inputs, options).WaitForResult(run_options);
    if (options.profile) profiles.attr("append")(LayerRows(result));
    const Tensors outputs = model->Trim(std::move(result)).value().outputs;
    // As in ONNX Runtime, a forked child that writes to a result changes only its own copy.
    py::list results(places->empty() ? outputs.size() : places->size());
    for (size_t i = 0; i < results.size(); ++i)
      results[i] = CopyToArray(outputs.at(places->empty() ? i : (*places)[i]));
    return results;
  }

 private:
  std::optional<std::vector<size_t>> PlacesOf(py::handle names) const {
    std::vector<size_t> places;
    if (names.is_none()) return places;
    if (!PyList_CheckExact(names.ptr())) return std::nullopt;
    for (const py::handle name : names) {
      const py::handle place = PyDict_GetItem(output_places_.ptr(), name.ptr());
      if (!place) return std::nullopt;
      places.push_back(place.cast<size_t>());
    }
    return places;
  }

  py::object owner_;  // Of `model_`.
  const ModelHandle& model_;
  py::tuple input_names_;
  py::dict output_places_;
  RunOptions options_;
};

}  // namespace

void BindSessions(py::module_& module) {
  py::class_<Session>(module, "Session")
      .def(py::init<py::object, py::tuple, py::dict, const std::string&, const std::string&>())
      .def("run", &Session::Run);
}

}  // namespace tensord::python
