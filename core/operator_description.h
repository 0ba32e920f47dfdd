// Attributes, which are the settings of one use of an operator, and OperatorDescription, which
// lists an operator's inputs, outputs, types and attributes. Each operator in kernels/ supplies a
// description; the daemon validates calls against it and sends it to clients that ask. These are
// plain values with no lock of their own, in one of the client library's public headers.
#ifndef TENSORD_CORE_OPERATOR_DESCRIPTION_H_
#define TENSORD_CORE_OPERATOR_DESCRIPTION_H_

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "core/dtype.h"

namespace tensord {

using Ints = std::vector<int64_t>;

using Floats = std::vector<double>;
// Integers also serve where floats are wanted, and one number where a list is.
using Attribute = std::variant<bool, int64_t, double, std::string, Ints, Floats>;

// For example {{"axis", Ints{0, 2}}, {"keep_dims", true}, {"dtype", "i64"}}.
using Attributes = std::map<std::string, Attribute, std::less<>>;

// In the order of Attribute's alternatives.
enum class AttributeType : uint8_t { kBool, kInt, kFloat, kString, kInts, kFloats };

// "bool", "int", "float", "string", "ints" or "floats".
const char* AttributeTypeName(AttributeType type);

// As a user would type it, safe to print.
std::string AttributeToString(const Attribute& value);

// A byte string for cache keys. Two are equal if and only if the attributes are.
std::string Signature(const Attributes& attributes);

struct AttributeDescription {
  std::string name;
  AttributeType type = AttributeType::kInt;
  // One line. Says what absence means, where there is no default.
  std::string help;
  bool required = false;
  std::optional<Attribute> default_value = {};
  // For a string: the values allowed. Empty allows any.
  std::vector<std::string> choices = {};
};

struct OperatorDescription {
  std::string name;
  // One line.
  std::string help;
  std::vector<std::string> inputs = {"x"};
  std::vector<std::string> outputs = {"y"};
  std::vector<AttributeDescription> attributes = {};
  // The types that the first input may have. Empty if there is no input.
  std::vector<DType> types = {};
  // Whether the operator may run in place, with the output in the same bytes as the first input.
  bool in_place = false;
  // How many of the last inputs may be left out.
  int optional_inputs = 0;
  // Whether the last input may be given any number of times.
  bool repeats_input = false;
  // If not empty, the integer attribute that says how many times the one output is repeated.
  std::string outputs_from = {};
};

}  // namespace tensord

#endif  // TENSORD_CORE_OPERATOR_DESCRIPTION_H_
