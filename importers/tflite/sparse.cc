#include "importers/tflite/sparse.h"

#include <algorithm>
#include <numeric>

#include "importers/tflite/tensors.h"

namespace tensord::importer::tflite {
namespace {

// A vector of indices, of any of the three types.
class IndexList {
 public:
  IndexList(schema::Indices type, const void* table) : type_(type), table_(table) {}

  // -1 if there is no such entry.
  int64_t operator[](int64_t at) const {
    if (table_ == nullptr) return -1;
    if (type_ == schema::Indices::Ints) return Get<schema::Ints>(at);
    if (type_ == schema::Indices::Shorts) return Get<schema::Shorts>(at);
    return type_ == schema::Indices::Chars ? Get<schema::Chars>(at) : -1;
  }

 private:
  template <typename Table>
  int64_t Get(int64_t at) const {
    const auto* values = static_cast<const Table*>(table_)->values();
    return at < SizeOf(values) ? static_cast<int64_t>(values->Get(at)) : -1;
  }

  schema::Indices type_;
  const void* table_;
};

// The tensor's axes, some cut into blocks, are the levels of a tree whose leaves are the stored
// elements.
struct Tree {
  struct Level {
    const schema::Level* given;
    int64_t extent;
    int64_t stride;  // In bytes of the dense tensor.
  };

  // `position` numbers the node within its level. Returns false if the file is damaged.
  bool Expand(size_t depth, int64_t position, int64_t offset) {
    if (depth == levels.size()) {
      if (std::ssize(stored) < size) return false;
      std::copy_n(stored.begin(), size, &dense[offset]);
      stored.remove_prefix(size);
      return true;
    }
    const auto& [given, extent, stride] = levels[depth];
    const IndexList segments(given->segments_type(), given->segments());
    const IndexList indices(given->indices_type(), given->indices());
    const int64_t begin = given->is_sparse() ? segments[position] : position * extent;
    const int64_t end = given->is_sparse() ? segments[position + 1] : begin + extent;
    if (begin < 0 || end < begin || end - begin > extent) return false;
    for (int64_t child = begin; child < end; ++child) {
      const int64_t index = given->is_sparse() ? indices[child] : child - begin;
      if (index < 0 || index >= extent || !Expand(depth + 1, child, offset + index * stride))
        return false;
    }
    return true;
  }

  std::vector<Level> levels;
  int64_t size;  // Of an element.
  std::string_view stored;
  std::string dense;
};

}  // namespace

StatusOr<std::string> Densify(const schema::Sparsity& sparsity, const TensorInfo& dense,
                              std::string_view stored) {
  const Status damaged = InvalidArgument("the indices of its sparse data are damaged");
  if (dense.num_elements() == 0) return std::string();
  const Ints order = ListOf(sparsity.traversal_order());
  const Ints blocked = ListOf(sparsity.block_map());
  Ints axes(dense.rank() + blocked.size());
  std::iota(axes.begin(), axes.end(), 0);
  if (std::ssize(blocked) > dense.rank() || SizeOf(sparsity.levels()) != std::ssize(axes) ||
      !std::ranges::is_permutation(order, axes)) {
    return damaged;
  }
  Ints extents = dense.shape();
  Ints strides(dense.strides().begin(), dense.strides().end());
  for (const int64_t axis : blocked) {
    const auto level = std::ranges::find(order, std::ssize(extents)) - order.begin();
    const int64_t block = sparsity.levels()->Get(level)->dense_size();
    if (axis < 0 || axis >= dense.rank() || block < 1 || extents[axis] % block != 0) return damaged;
    extents.push_back(block);
    strides.push_back(strides[axis]);
    extents[axis] /= block;
    strides[axis] *= block;
  }
  Tree tree = {{}, tensord::SizeOf(dense.dtype()), stored, std::string(dense.dense_size(), '\0')};
  for (size_t i = 0; i < order.size(); ++i)
    tree.levels.push_back({sparsity.levels()->Get(i), extents[order[i]], strides[order[i]]});
  if (!tree.Expand(0, 0, 0)) return damaged;
  return std::move(tree.dense);
}

}  // namespace tensord::importer::tflite
