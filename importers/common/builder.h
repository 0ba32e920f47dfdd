// Builder collects the Graph of a model node by node, and checks each against the daemon's list of
// operators. It goes on after a problem, so that all of a model's problems are reported together.
// Each import has one, which its converters call on the thread that loads the model.
#ifndef TENSORD_IMPORTERS_COMMON_BUILDER_H_
#define TENSORD_IMPORTERS_COMMON_BUILDER_H_

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/graph.h"

namespace tensord::importer {

// What is known at load time of one value of the graph.
struct ValueInfo {
  std::string name;  // Starts with the operator that it came from, and '#'.
  DType dtype = DType::kF32;
  // Known only for constants and declared inputs.
  std::optional<Shape> shape = {};
  // A constant's elements: dense, and not necessarily aligned.
  std::shared_ptr<const std::byte> data = {};
  int64_t num_elements = 0;
  bool is_constant = false;
  // Whether it follows from constants and shapes alone.
  bool is_fixed = false;
  // Whether it follows from something that was refused, so that even its type is a guess.
  bool is_unknown = false;
  // The index in the graph of the node that makes it and, if that has one result, the node's
  // inputs.
  std::optional<size_t> node = {};
  std::vector<const ValueInfo*> inputs = {};
  // To be reported if the value is used.
  Status error = {};
};

// Lives as long as its Builder. Null stands for an optional input that is absent.
using Value = const ValueInfo*;
using Values = std::vector<Value>;

// Attributes whose numbers come from values of the graph, such as a Reshape's shape. Entries with a
// null value are left out.
using Computed = std::vector<std::pair<const char*, Value>>;

// The numbers of a constant that is short enough to be an attribute.
std::optional<Ints> IntsOf(Value value);
std::optional<Floats> FloatsOf(Value value);

class Builder {
 public:
  // `operators` must outlive this. Products of f16 may be computed in that type, and with
  // `allows_half` so may those of f32.
  Builder(const std::vector<OperatorDescription>& operators, bool allows_half);

  // The "origin" is the file's operator that is being translated. It goes into names and messages,
  // and so does `node`, the name that the file gives to this use of it.
  void set_origin(std::string origin, const std::string& node = "");
  const std::string& origin() const { return origin_; }
  const std::string& label() const { return label_.empty() ? origin_ : label_; }

  Value Input(DType dtype, const std::optional<Shape>& shape);
  Value Constant(const TensorInfo& info, std::shared_ptr<const std::byte> data);
  // Copies the elements.
  Value Constant(DType dtype, const Shape& shape, const void* elements);
  // `number` must be within the range of `dtype`, unless that is a float.
  Value Scalar(double number, DType dtype);
  Value List(const Ints& numbers);
  // Stands for a value that cannot be made.
  Value Unknown(Status error = {});

  // Adds a node. Null inputs at the end are dropped. Computed attributes whose values are constants
  // become plain ones. 16-bit floats go through f32 if the operator does not take them.
  Value Op(const std::string& op, const Values& inputs, const Attributes& attributes = {},
           const Computed& computed = {});
  Values Ops(const std::string& op, Values inputs, Attributes attributes, const Computed& computed,
             int results);
  // An operator of two inputs, of which the second is a number of the first's type.
  Value With(const std::string& op, Value a, double b) { return Op(op, {a, Scalar(b, a->dtype)}); }
  // `x` itself, if it has that type.
  Value Cast(Value x, DType dtype);

  // The results of one of two functions, each of which adds nodes and returns values.
  Values If(Value condition, const std::function<Values()>& then,
            const std::function<Values()>& otherwise);
  // `body` gets the trip and then the carried values. It returns the condition, the next carried
  // values and any rows. The results are the last carried values, and then the rows stacked.
  Values Loop(Value most_trips, Value condition, const Values& carried,
              const std::function<Values(const Values&)>& body);
  // The trips of the loops that are being built, outermost first.
  const Values& trips() const { return trips_; }
  bool is_in_block() const { return depth_ > 0; }

  // Records a problem; an OK status is ignored. Unimplemented errors are gathered into one list,
  // with their nodes, so each message must be a phrase that names what is missing. Of other errors,
  // the first is kept.
  void Report(const Status& error);
  // Reports that the origin is not supported `how`, as in "with mode 'cubic'".
  void Refuse(const std::string& how);
  // Adds a remark for the user to the model's description. It is not an error.
  void Note(const std::string& note);

  Status status() const;
  const std::vector<std::string>& notes() const { return notes_; }
  Graph& graph() { return graph_; }

 private:
  struct Missing {
    std::string what;
    std::vector<std::string> nodes;  // The first few.
    int64_t count = 0;
    int64_t last = -1;  // The serial number of the last node that was counted.
  };

  // A node of control flow, whose outputs are like `results`.
  Values AddControl(const char* op, const Values& inputs, const Values& results,
                    bool is_fixed = false);
  // Calls `add` within a block, and restores the origin.
  Values InBlock(const std::function<Values()>& add);
  ValueInfo& NewValue(DType dtype);
  void CheckAttributes(const OperatorDescription& description, const Graph::Node& node);

  std::map<std::string_view, const OperatorDescription*> operators_;
  const bool allows_half_;
  std::string origin_;
  std::string node_;   // Quoted, or empty.
  std::string label_;  // The origin and the node.
  int64_t serial_ = 0;
  int depth_ = 0;
  Values trips_;
  Graph graph_;
  std::deque<ValueInfo> values_;
  std::map<std::string, Value> small_constants_;
  std::vector<Missing> missing_;
  Status first_error_;
  std::vector<std::string> notes_;
};

}  // namespace tensord::importer

#endif  // TENSORD_IMPORTERS_COMMON_BUILDER_H_
