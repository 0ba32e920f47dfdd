#include "client/model.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <optional>

#include "client/fork_guard.h"
#include "core/copy.h"
#include "core/errors.h"
#include "core/imported_model.h"
#include "core/mutex.h"
#include "core/signature.h"
#include "core/text.h"

namespace tensord {
namespace {

using importer::Imported;
using Port = ModelDescription::Port;

// How many sets of values of a model's bound inputs get programs of their own. Each such program
// sends the weights to the daemon again.
int64_t MostBindings(const Graph& graph) {
  constexpr int64_t kMost = 32;
  constexpr int64_t kMostBytes = 8 << 20;
  int64_t bytes = 1;
  for (const Graph::Constant& constant : graph.constants) bytes += constant.info.dense_size();
  return std::clamp<int64_t>(kMostBytes / bytes, 1, kMost);
}

}  // namespace

namespace internal {

class ModelState {
 public:
  static StatusOr<std::shared_ptr<ModelState>> Create(const Client& client,
                                                      StatusOr<Imported> imported) {
    if (!imported.ok()) return imported.status();
    imported->graph.name = imported->description.name;
    auto state = std::make_shared<ModelState>(client, *std::move(imported));
    if (!state->model_.bound.empty()) return state;
    TD_ASSIGN_OR_RETURN(const Program program, state->Prepare(state->model_.graph));
    // With all shapes known, whatever the daemon would refuse is refused now.
    if (const auto inputs = importer::StaticInputs(state->model_.graph))
      TD_RETURN_IF_ERROR(program.Describe(*inputs, Device::kCpu).status());
    state->program_ = program;
    return state;
  }

  ModelState(Client client, Imported model)
      : client_(std::move(client)), model_(std::move(model)) {}

  const Client& client() const { return client_; }
  const Imported& model() const { return model_; }

  StatusOr<Program> ProgramFor(const Tensors& inputs) {
    TD_RETURN_IF_ERROR(CheckInputs(inputs));
    if (program_) return *program_;

    const std::optional<Graph> values = BoundValues(inputs);
    std::string key;  // Empty for the program that takes any values.
    for (size_t i = 0; values && i < values->constants.size(); ++i) {
      const Graph::Constant& value = values->constants[i];
      AppendBytes(key, value.info.Signature());
      std::copy_n(reinterpret_cast<const char*>(value.data.get()), value.info.dense_size(),
                  std::back_inserter(key));
    }
    {
      const MutexLock lock(ForkMutex());
      if (std::ssize(bindings_) >= most_bindings_ && !bindings_.contains(key)) key.clear();
      if (const auto found = bindings_.find(key); found != bindings_.end()) return found->second;
    }
    // Each bound input's value becomes a constant under that input's name. The input stays, renamed
    // and unused, so that callers still pass every input.
    Graph graph = model_.graph;
    for (size_t i = 0; !key.empty() && i < model_.bound.size(); ++i) {
      std::string& name = graph.inputs[model_.bound[i]].name;
      graph.constants.emplace_back(values->constants[i]).name = name;
      name += " as given";
    }
    TD_ASSIGN_OR_RETURN(Program program, Prepare(graph));
    const MutexLock lock(ForkMutex());
    return bindings_.emplace(key, std::move(program)).first->second;
  }

  // Once the daemon has the weights, this process need not keep the files' pages.
  void ReleasePages() const {
    for (const auto& mapping : model_.mappings)
      madvise(mapping->data(), mapping->size(), MADV_DONTNEED);
  }

 private:
  // The bound inputs as constants, unless one is too large for that.
  std::optional<Graph> BoundValues(const Tensors& inputs) const {
    Graph values;
    for (const int index : model_.bound) {
      const TensorInfo& info = inputs[index].info();
      if (info.num_elements() > importer::kMaxBoundValues || info.channels() != 1)
        return std::nullopt;
      values.AddConstant(info, inputs[index].memory());
    }
    return values;
  }

  StatusOr<Program> Prepare(const Graph& graph) const {
    StatusOr<Program> program = client_.Prepare(graph);
    ReleasePages();
    return program;
  }

  Status CheckInputs(const Tensors& inputs) const {
    const std::vector<Port>& ports = model_.description.inputs;
    if (inputs.size() != ports.size())
      return InvalidArgument("%d inputs were given; the model takes %d", inputs.size(),
                             ports.size());
    for (size_t i = 0; i < ports.size(); ++i) TD_RETURN_IF_ERROR(ports[i].Check(inputs[i].info()));
    return {};
  }

  const Client client_;
  const Imported model_;
  std::optional<Program> program_;  // If no input is bound.
  const int64_t most_bindings_ = MostBindings(model_.graph);
  std::map<std::string, Program> bindings_;  // Guarded by ForkMutex.
};

}  // namespace internal

using internal::ModelState;

StatusOr<Model> Model::From(const Client& client, StatusOr<Imported> imported) {
  TD_ASSIGN_OR_RETURN(auto state, ModelState::Create(client, std::move(imported)));
  return Model(std::move(state));
}

StatusOr<Model> Model::Find(const Client& client, const std::string& name) {
  TD_ASSIGN_OR_RETURN(const std::vector<ModelDescription> models, client.ListModels());
  const auto found = std::ranges::find(models, name, &ModelDescription::name);
  if (found == models.end()) {
    // If the daemon could not restore the model after a restart, a call to it says why.
    const Status why = client.Operator(std::string(kModelPrefix) + name).Validate({}).status();
    if (why.code() == StatusCode::kFailedPrecondition) return why;
    return Error(StatusCode::kNotFound, "no model is published as %s", Quoted(name));
  }
  Imported model = {.description = *found};
  std::vector<std::string> inputs;
  while (inputs.size() < found->inputs.size()) inputs.push_back(model.graph.AddInput());
  auto results = static_cast<int>(found->outputs.size());
  for (const Port& port : found->outputs) {
    // Each output has at most one count, so a valid index is less than twice the number of outputs.
    const int count = port.count_output.value_or(0);
    if (count < 2 * std::ssize(found->outputs)) results = std::max(results, count + 1);
  }
  model.graph.outputs = model.graph.Add(std::string(kModelPrefix) + name, inputs, {}, results);
  return From(client, std::move(model));
}

const ModelDescription& Model::description() const { return state_->model().description; }

StatusOr<Model> Model::Overriding(const std::vector<std::string>& names) const {
  const std::vector<Port>& ports = description().overridable;
  for (const std::string& name : names) {
    if (std::ranges::count(ports, name, &Port::name) == 0 || std::ranges::count(names, name) > 1)
      return InvalidArgument("%s is not an overridable constant, or is named twice", Quoted(name));
  }
  if (names.empty()) return *this;
  TD_ASSIGN_OR_RETURN(Imported model, state_->model().overriding(names));
  model.description.name = description().name;
  return From(state_->client(), std::move(model));
}

StatusOr<Model> Model::Resizable() const {
  Imported model = state_->model();
  for (size_t i = 0; i < model.graph.inputs.size(); ++i) {
    Port& port = model.description.inputs[i];
    std::optional<TensorInfo>& declared = model.graph.inputs[i].info;
    if (!port.shape || !declared) continue;
    // A TFLite file declares an input of unknown rank as it does a scalar.
    if (port.shape->empty()) {
      port.shape.reset();
      declared.reset();
      continue;
    }
    if (!port.usual_shape && !declared->is_dynamic()) port.usual_shape = port.shape;
    std::ranges::fill(*port.shape, kDynamic);
    TD_ASSIGN_OR_RETURN(declared, TensorInfo::Dense(port.dtype, *port.shape));
  }
  for (Port& port : model.description.outputs) {
    if (port.shape) std::ranges::fill(*port.shape, kDynamic);
  }
  return From(state_->client(), std::move(model));
}

StatusOr<Program> Model::ProgramFor(const Tensors& inputs) const {
  return state_->ProgramFor(inputs);
}

StatusOr<RunResult> Model::Run(const Tensors& inputs, const Tensors& outputs,
                               const RunOptions& options) const {
  TD_ASSIGN_OR_RETURN(const Program program, ProgramFor(inputs));
  if (!outputs.empty() && outputs.size() != description().outputs.size()) {
    return InvalidArgument("%d outputs were given; the model has %d", outputs.size(),
                           description().outputs.size());
  }
  Tensors all = outputs;
  while (!all.empty() && all.size() < state_->model().graph.outputs.size()) {
    TD_ASSIGN_OR_RETURN(all.emplace_back(), state_->client().Allocate(DType::kI64, {}));
  }
  TD_ASSIGN_OR_RETURN(RunResult result, program.Run(inputs, all, options));
  return Trim(std::move(result));
}

StatusOr<RunResult> Model::Trim(RunResult result) const {
  const std::vector<Port>& ports = description().outputs;
  Tensors& outputs = result.outputs;
  if (outputs.size() != state_->model().graph.outputs.size()) {
    return InvalidArgument("the result has %d outputs; the model's program gives %d",
                           outputs.size(), state_->model().graph.outputs.size());
  }
  for (size_t i = 0; i < ports.size(); ++i) {
    const std::optional<int>& index = ports[i].count_output;
    if (!index) continue;
    const Tensor count = *index >= 0 && *index < std::ssize(outputs) ? outputs[*index] : Tensor();
    if (count.info().dtype() != DType::kI64 || count.info().num_elements() != 1)
      return InvalidArgument("the count of output %s must be one i64", Quoted(ports[i].name));
    int64_t rows = 0;
    std::memcpy(&rows, count.data<std::byte>(), sizeof(rows));
    TD_ASSIGN_OR_RETURN(outputs[i], outputs[i].View(outputs[i].info().Slice(0, 0, rows)));
  }
  outputs.resize(ports.size());
  return result;
}

StatusOr<std::vector<std::string>> Model::AddTo(Graph& graph,
                                                const std::vector<std::string>& inputs) const {
  const Graph& model = state_->model().graph;
  const size_t first = graph.nodes.size();
  TD_ASSIGN_OR_RETURN(std::vector<std::string> outputs, graph.Append(model, inputs));
  for (size_t i = 0; i < inputs.size(); ++i) {
    const std::optional<TensorInfo>& declared = model.inputs[i].info;
    if (!declared) continue;
    // Where possible the declaration goes on the graph's own input. A graph that holds only this
    // model is then the same program as the model, and their runs can be batched together.
    const auto input = std::ranges::find(graph.inputs, inputs[i], &Graph::Input::name);
    if (input != graph.inputs.end() && !input->info) {
      input->info = declared;
    } else {
      graph.nodes[first].declared.emplace_back(inputs[i], *declared);
    }
  }
  return outputs;
}

void Model::ReleasePages() const { state_->ReleasePages(); }

Status Model::Publish(const std::string& name) const {
  const Imported& model = state_->model();
  ModelDescription description = model.description;
  description.name = name;
  // Metadata counts against a quota, and a file may hold a whole vocabulary there.
  size_t room = 64 << 10;
  std::erase_if(description.metadata.custom, [&](const auto& entry) {
    const size_t size = 32 + entry.first.size() + entry.second.size();
    if (size > room) return true;
    room -= size;
    return false;
  });
  const Status status = state_->client().Publish(model.graph, description);
  state_->ReleasePages();
  return status;
}

}  // namespace tensord
