#include "tools/tensorctl/made_up_inputs.h"

#include <algorithm>
#include <random>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "core/element.h"
#include "core/errors.h"
#include "core/text.h"
#include "tools/tensorctl/photo.h"

namespace tensord {
namespace {

using Port = ModelDescription::Port;

// For the extents that a model leaves open.
struct Lengths {
  int64_t sequence;
  int64_t height;  // Of an image.
  int64_t width;
  std::map<std::string, int64_t> named = {};  // What the user's shapes give to named extents.
};

// The low and wide images are lines of text.
std::vector<Lengths> UsualLengths() {
  return {{128, 224, 224}, {512, 320, 320}, {1280, 512, 512}, {16000, 640, 640},
          {64, 48, 320},   {32, 32, 320},   {16, 64, 256},    {1, 32, 32}};
}

bool Mentions(const std::string& name, const char* word) {
  return absl::StrContains(absl::AsciiStrToLower(name), word);
}

Shape GuessShape(const Port& port, const Ints& size, const Lengths& lengths) {
  Shape shape = port.shape.value_or(Shape{1});
  const auto rank = std::ssize(shape);
  const int64_t first_side = IsChannelsLast(port) ? 1 : 2;
  for (int64_t axis = 0; axis < rank; ++axis) {
    if (shape[axis] != kDynamic) continue;
    const std::string name = axis < std::ssize(port.extent_names) ? port.extent_names[axis] : "";
    const int64_t usual =
        port.usual_shape && axis < std::ssize(*port.usual_shape) ? (*port.usual_shape)[axis] : 1;
    if (const auto given = lengths.named.find(name); given != lengths.named.end()) {
      shape[axis] = given->second;
    } else if (usual > 1 || axis == 0 || Mentions(name, "batch")) {
      shape[axis] = usual;
    } else if (rank == 4 && (axis == first_side || axis == first_side + 1)) {
      shape[axis] = !size.empty()        ? size[axis == first_side ? 1 : 0]
                    : axis == first_side ? lengths.height
                                         : lengths.width;
    } else {
      shape[axis] = rank == 4 ? 3 : axis == rank - 1 || !name.empty() ? lengths.sequence : 1;
    }
  }
  return shape;
}

// Bytes are pixels or levels. Wider integers are mostly tokens and masks, for which 1 is always
// sound.
void Fill(const Port& port, const Lengths& lengths, const Tensor& tensor) {
  const DType dtype = port.dtype;
  const int64_t count = tensor.info().num_elements();
  const bool is_rate = port.name == "sr" || Mentions(port.name, "rate");
  const double whole = count > 1                    ? 1
                       : is_rate                    ? 16000
                       : Mentions(port.name, "len") ? static_cast<double>(lengths.sequence)
                                                    : 1;
  std::minstd_rand random;  // NOLINT(cert-msc32-c,cert-msc51-cpp)
  for (int64_t i = 0; i < count && dtype != DType::kComplex64; ++i) {
    const double fraction = std::uniform_real_distribution<double>(0.25, 1)(random);
    const double value = IsFloat(dtype)                           ? fraction
                         : IsInteger(dtype) && SizeOf(dtype) == 1 ? std::floor(fraction * 127)
                                                                  : whole;
    StoreAs(dtype, value, tensor.data<std::byte>() + i * SizeOf(dtype));
  }
}

// The inputs whose shapes are made up must agree with those whose shapes are given.
void FollowGiven(const Port& port, const Ints& given, Lengths& lengths) {
  if (!port.shape || port.shape->size() != given.size()) return;
  for (size_t axis = 0; axis < given.size(); ++axis) {
    if ((*port.shape)[axis] != kDynamic) continue;
    if (axis > 0 && given.size() < 4) lengths.sequence = given[axis];
    if (axis < port.extent_names.size() && !port.extent_names[axis].empty())
      lengths.named[port.extent_names[axis]] = given[axis];
  }
}

StatusOr<Tensors> Try(const Client& client, const Model& model,
                      const std::map<std::string, Ints>& shapes, const Lengths& lengths) {
  Tensors inputs;
  for (const Port& port : model.description().inputs) {
    const auto given = shapes.find(port.name);
    const Shape shape = given != shapes.end()
                            ? given->second
                            : GuessShape(port, SizeInMetadata(model.description()), lengths);
    TD_ASSIGN_OR_RETURN(inputs.emplace_back(), client.Allocate(port.dtype, shape));
    Fill(port, lengths, inputs.back());
  }
  const StatusOr<Program> program = model.ProgramFor(inputs);
  const Status status =
      program.ok() ? program->Describe(InfosOf(inputs)).status() : program.status();
  if (status.ok()) return inputs;
  return Error(status.code(), "%s (with %s; --shape gives other shapes)", status.message(),
               DescribeInputs(model, inputs));
}

}  // namespace

StatusOr<Tensors> MakeUpInputs(const Client& client, const Model& model,
                               const std::map<std::string, Ints>& shapes) {
  for (const auto& [name, shape] : shapes) {
    if (std::ranges::count(model.description().inputs, name, &Port::name) == 0)
      return InvalidArgument("--shape names %s, which is not an input of the model", Quoted(name));
  }
  Status first;
  for (Lengths& lengths : UsualLengths()) {
    for (const Port& port : model.description().inputs) {
      if (const auto given = shapes.find(port.name); given != shapes.end())
        FollowGiven(port, given->second, lengths);
    }
    StatusOr<Tensors> inputs = Try(client, model, shapes, lengths);
    if (inputs.ok()) return inputs;
    if (first.ok()) first = inputs.status();
  }
  return first;
}

std::string DescribeInputs(const Model& model, const Tensors& inputs) {
  std::string text;
  for (size_t i = 0; i < inputs.size(); ++i)
    text += (i > 0 ? ", " : "") + Printable(model.description().inputs[i].name) + ": " +
            inputs[i].info().ToString();
  return text.empty() ? "no inputs" : text;
}

std::vector<TensorInfo> InfosOf(const Tensors& tensors) {
  std::vector<TensorInfo> infos;
  for (const Tensor& tensor : tensors) infos.push_back(tensor.info());
  return infos;
}

}  // namespace tensord
