#include "importers/onnx/analysis.h"

#include <algorithm>
#include <optional>
#include <set>
#include <string_view>
#include <utility>

#include "core/element.h"

namespace tensord::importer {
namespace {

using Names = std::set<std::string>;

bool MakesAny(const Graph::Node& node, const Names& names) {
  return std::ranges::any_of(node.outputs, [&](const auto& name) { return names.contains(name); });
}

// Visits the nodes in order, and tracks which values have rows that a count applies to.
class CountFinder {
 public:
  explicit CountFinder(const Graph& graph) {
    for (const Graph::Constant& constant : graph.constants)
      constants_[constant.name] = &constant.info;
  }

  // False if the node needs the true number of rows.
  bool Visit(const Graph::Node& node, Counts& counts) {
    const auto is_counted = [&](const std::string& name) { return rows_.contains(name); };
    const bool sets_attribute = std::ranges::any_of(
        node.computed, [&](const auto& entry) { return is_counted(entry.second); });
    if (sets_attribute || std::ranges::any_of(node.inputs, is_counted)) {
      const std::optional<Rows> rows = sets_attribute ? std::nullopt : Carry(node);
      if (!rows) return false;
      for (const std::string& output : node.outputs) counts[output] = (rows_[output] = *rows).count;
    } else if (node.op == "nms") {
      counts[node.outputs[0]] = (rows_[node.outputs[0]] = {node.outputs[1], 2}).count;
    }
    return true;
  }

 private:
  struct Rows {
    bool operator==(const Rows&) const = default;

    std::string count;
    int64_t rank = 0;  // 0 if it is unknown.
  };

  const Rows* RowsOf(const std::string& name) const {
    const auto found = rows_.find(name);
    return found != rows_.end() ? &found->second : nullptr;
  }

  const TensorInfo* ConstantOf(const std::string& name) const {
    const auto found = constants_.find(name);
    return found != constants_.end() ? found->second : nullptr;
  }

  // Empty if the attribute is absent or computed.
  static Ints AxesOf(const Graph::Node& node, const char* name) {
    const auto found = node.attributes.find(name);
    if (found == node.attributes.end()) return {};
    const Ints* list = std::get_if<Ints>(&found->second);
    return list != nullptr ? *list : Ints{std::get<int64_t>(found->second)};
  }

  // Whether there is at least one axis, and none is axis 0, along which the rows lie.
  static bool AreInner(const Ints& axes, int64_t rank) {
    return !axes.empty() && std::ranges::all_of(axes, [&](int64_t axis) {
      return axis > 0 || (axis < 0 && axis > -rank);
    });
  }

  static Rows Grown(const Rows& rows, int64_t axes) {
    return {rows.count, rows.rank > 0 ? std::max<int64_t>(rows.rank + axes, 0) : 0};
  }

  // The Rows that all the node's inputs share, ignoring constants of one element, if they do.
  std::optional<Rows> Common(const Graph::Node& node) const {
    std::optional<Rows> common;
    for (const std::string& input : node.inputs) {
      const TensorInfo* constant = ConstantOf(input);
      if (constant != nullptr && constant->rank() <= 1 && constant->num_elements() == 1) continue;
      const Rows* rows = RowsOf(input);
      if (rows == nullptr || (common && (*common != *rows || rows->rank == 0))) return std::nullopt;
      common = *rows;
    }
    return common;
  }

  // The Rows of the outputs of a node that reads counted rows, or nullopt if it mixes the rows.
  std::optional<Rows> Carry(const Graph::Node& node) const {
    constexpr std::string_view kByElement[] = {
        "abs",      "add",      "cast",  "ceil",    "clip",    "copy",
        "divide",   "exp",      "floor", "maximum", "minimum", "mod",
        "multiply", "negative", "round", "sigmoid", "sqrt",    "subtract"};
    const std::string& op = node.op;
    if (std::ranges::count(kByElement, op) > 0) return Common(node);
    const Ints axes = AxesOf(node, op == "slice" ? "axes" : "axis");
    const Rows* rows = RowsOf(node.inputs[0]);
    if (rows == nullptr) {
      // Rows of indices choose rows of a table.
      if (op != "gather" || axes != Ints{0}) return std::nullopt;
      return Rows{RowsOf(node.inputs[1])->count};
    }
    if (op == "expand_dims") {
      const Rows grown = Grown(*rows, std::ssize(axes));
      return AreInner(axes, grown.rank) ? std::optional(grown) : std::nullopt;
    }
    if (!AreInner(axes, rows->rank)) return std::nullopt;
    if (op == "slice" || op == "split") return *rows;
    if (op == "squeeze") return Grown(*rows, -std::ssize(axes));
    if (op == "concat") return Common(node);
    const TensorInfo* indices = op == "gather" ? ConstantOf(node.inputs[1]) : nullptr;
    return indices != nullptr ? std::optional(Grown(*rows, indices->rank() - 1)) : std::nullopt;
  }

  std::map<std::string, const TensorInfo*> constants_;
  std::map<std::string, Rows> rows_;
};

// The result of a `shape` node, or elements gathered from one. A value may be kDynamic.
struct Extents {
  Shape shape;
  Ints values;
};

int64_t IntOf(const Graph::Node& node, const char* name, int64_t otherwise) {
  const auto found = node.attributes.find(name);
  return found != node.attributes.end() ? std::get<int64_t>(found->second) : otherwise;
}

Extents ApplyShape(const Graph::Node& node, const Shape& shape) {
  const int64_t rank = std::ssize(shape);
  const auto place = [&](int64_t axis) {
    return shape.begin() + std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  const auto start = place(IntOf(node, "start", 0));
  const auto end = std::max(start, place(IntOf(node, "end", rank)));
  return {{end - start}, Ints(start, end)};
}

std::optional<Extents> ApplyGather(const Graph::Node& node, const Extents& from,
                                   const Graph::Constant& indices) {
  const TensorInfo& info = indices.info;
  if (from.shape.size() != 1 || IntOf(node, "axis", 0) != 0 || info.num_elements() > kMaxRank ||
      (info.dtype() != DType::kI64 && info.dtype() != DType::kI32)) {
    return std::nullopt;
  }
  const int64_t count = std::ssize(from.values);
  Extents chosen = {info.shape(), {}};
  for (int64_t i = 0; i < info.num_elements(); ++i) {
    const auto index = LoadAs<int64_t>(info.dtype(), indices.data.get() + i * SizeOf(info.dtype()));
    if (index < -count || index >= count) return std::nullopt;
    chosen.values.push_back(from.values[index < 0 ? index + count : index]);
  }
  return chosen;
}

}  // namespace

void FoldDeclaredExtents(Graph& graph) {
  std::map<std::string, Shape> shapes;
  for (const Graph::Input& input : graph.inputs) {
    if (input.info) shapes[input.name] = input.info->shape();
  }
  std::map<std::string, Graph::Constant> constants;
  for (const Graph::Constant& constant : graph.constants) constants[constant.name] = constant;

  std::map<std::string, Extents> known;
  Names folded;
  for (const Graph::Node& node : graph.nodes) {
    std::optional<Extents> extents;
    if (node.op == "shape" && shapes.contains(node.inputs[0])) {
      extents = ApplyShape(node, shapes[node.inputs[0]]);
    } else if (node.op == "gather" && known.contains(node.inputs[0]) &&
               constants.contains(node.inputs[1])) {
      extents = ApplyGather(node, known[node.inputs[0]], constants[node.inputs[1]]);
    }
    if (!extents) continue;
    const std::string& name = node.outputs[0];
    known[name] = *extents;
    shapes[name] = extents->shape;
    if (std::ranges::count(extents->values, kDynamic) > 0) continue;
    graph.AddConstant(extents->shape, extents->values);
    graph.constants.back().name = name;
    folded.insert(name);
  }
  std::erase_if(graph.nodes, [&](const Graph::Node& node) { return MakesAny(node, folded); });
}

std::optional<Counts> FindCounts(const Graph& graph) {
  Counts counts;
  CountFinder finder(graph);
  for (const Graph::Node& node : graph.nodes) {
    if (!finder.Visit(node, counts)) return std::nullopt;
  }
  return counts;
}

void CutToCounts(Graph& graph) {
  for (Graph::Node& given : std::exchange(graph.nodes, {})) {
    Graph::Node& node = graph.nodes.emplace_back(std::move(given));
    if (node.op != "nms") continue;
    const std::string rows = std::exchange(node.outputs[0], node.outputs[0] + " padded");
    graph.nodes.push_back({"slice",
                           {node.outputs[0]},
                           {rows},
                           {{"starts", Ints{0}}},
                           {{"ends", node.outputs[1]}},
                           node.name});
  }
}

void MaskSpareIndices(Graph& graph, const Counts& counts) {
  for (Graph::Node& node : std::exchange(graph.nodes, {})) {
    if (node.op == "gather" && counts.contains(node.inputs[1])) {
      std::string& indices = node.inputs[1];
      const std::string rows = graph.Add("shape", {indices}, {{"end", 1}});
      const std::string places = graph.Add("range", {}, {{"start", 0.0}, {"delta", 1.0}});
      graph.nodes.back().computed["limit"] = rows;
      const std::string is_counted = graph.Add("less", {places, counts.at(indices)});
      // Transposing puts the rows last, where the mask meets them whatever the rank.
      const std::string columns = graph.Add("transpose", {indices});
      indices = graph.Add("transpose", {graph.Add("multiply", {columns, is_counted})});
    }
    graph.nodes.push_back(std::move(node));
  }
}

}  // namespace tensord::importer
