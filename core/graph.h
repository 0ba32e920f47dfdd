// Graph is a program as its author writes it: operators joined by named values. A user of the
// client library or an importer builds one, the client sends it to the daemon, and the daemon
// checks it when it is prepared (compiler/program.h). It is a plain value with no lock of its own,
// and one of the client library's public headers.
#ifndef TENSORD_CORE_GRAPH_H_
#define TENSORD_CORE_GRAPH_H_

#include <chrono>
#include <cstddef>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/operator_description.h"
#include "core/status.h"
#include "core/tensor_info.h"

namespace tensord {

// A node whose operator is this, followed by a name, runs the model published under that name.
inline constexpr std::string_view kModelPrefix = "model:";

// For example:
//
//   Graph graph;
//   const auto x = graph.AddInput();
//   graph.AddOutput(graph.Add("sum", {graph.Add("floor", {x})}, {{"axis", 1}}));
//
// Five nodes give control flow, by opening and closing blocks of the nodes between them. A block
// may use the values before it, and its own end with it.
//
//   if(condition)
//   else(results...)
//   end_if(results...) -> the results of the branch that ran
//
//   loop(most_trips, condition, carried...) -> trip, carried...
//   end_loop(condition, carried..., rows...) -> the last carried..., each row stacked by trip...
struct Graph {
  struct Input {
    std::string name;
    // If given, each run's tensor must have this type, shape and channels; kDynamic allows any
    // extent. A tensor without quantization takes this one.
    std::optional<TensorInfo> info;
  };
  struct Node {
    std::string op;
    std::vector<std::string> inputs;  // Program inputs, constants, or outputs of earlier nodes.
    std::vector<std::string> outputs;
    Attributes attributes;
    // Attributes whose numbers are the content of a tensor, as a map from the attribute's name to
    // the value's name. One that follows from constants and the results of `shape` costs a run
    // nothing. For any other, the daemon plans the rest of the run once it has the numbers.
    std::map<std::string, std::string> computed = {};
    // The node's name in error messages. Without one, they give its index in `nodes`.
    std::string name = {};
    // Values, and the type, shape and channels that each must have, as for an Input.
    std::vector<std::pair<std::string, TensorInfo>> declared = {};
  };
  // A weight. The daemon copies it when the program is prepared, and again after a restart, so the
  // bytes must not change.
  struct Constant {
    std::string name;
    TensorInfo info;  // Dense.
    std::shared_ptr<const std::byte> data;
  };

  // Each returns the name of the new value.
  std::string AddInput(std::optional<TensorInfo> info = std::nullopt);
  std::string Add(std::string op, std::vector<std::string> operands, Attributes attributes = {});
  // Copies the elements that `info` places in `memory`.
  std::string AddConstant(const TensorInfo& info, const void* memory);
  // Throws StatusError unless `shape` has as many elements as `values`.
  template <typename T>
  std::string AddConstant(const Shape& shape, const std::vector<T>& values) {
    return AddConstant(InfoOf(kDTypeOf<T>, shape, values.size()), values.data());
  }
  // For an operator with several outputs.
  std::vector<std::string> Add(std::string op, std::vector<std::string> operands,
                               Attributes attributes, int results);

  // Adds all of `other`, with `operands` for its inputs, and returns the names of its outputs.
  // Constants are shared, not copied.
  StatusOr<std::vector<std::string>> Append(const Graph& other,
                                            const std::vector<std::string>& operands);

  void AddOutput(std::string value) { outputs.push_back(std::move(value)); }

  std::vector<Input> inputs;
  std::vector<Node> nodes;
  std::vector<std::string> outputs;
  // How long a run may wait for others to join its batch.
  std::chrono::microseconds batch_window{0};
  std::vector<Constant> constants = {};
  // What `tensorctl top` and `trace` call it. Programs that differ only in this are equal.
  std::string name = {};

 private:
  static TensorInfo InfoOf(DType dtype, const Shape& shape, size_t count);
};

}  // namespace tensord

#endif  // TENSORD_CORE_GRAPH_H_
