#include "core/operator_description.h"

#include "absl/strings/str_cat.h"
#include "core/shape.h"
#include "core/signature.h"
#include "core/text.h"

namespace tensord {
namespace {

template <typename Number>
std::string ListToString(const std::vector<Number>& numbers) {
  std::string text;
  for (size_t i = 0; i < numbers.size() && i <= kMaxRank; ++i)
    absl::StrAppend(&text, i == 0 ? "" : ",", i < kMaxRank ? absl::StrCat(numbers[i]) : "...");
  return "[" + text + "]";
}

}  // namespace

const char* AttributeTypeName(AttributeType type) {
  constexpr const char* kNames[] = {"bool", "int", "float", "string", "ints", "floats"};
  return kNames[static_cast<int>(type)];
}

std::string Signature(const Attributes& attributes) {
  std::string bytes;
  bytes.reserve(48 * attributes.size());
  AppendBytes(bytes, static_cast<uint32_t>(attributes.size()));
  for (const auto& [name, value] : attributes) {
    AppendBytes(bytes, name, static_cast<uint8_t>(value.index()));
    std::visit([&bytes](const auto& held) { AppendBytes(bytes, held); }, value);
  }
  return bytes;
}

std::string AttributeToString(const Attribute& value) {
  struct Format {
    std::string operator()(bool flag) const { return flag ? "true" : "false"; }
    std::string operator()(int64_t number) const { return absl::StrCat(number); }
    std::string operator()(double number) const { return absl::StrCat(number); }
    std::string operator()(const std::string& text) const { return Quoted(text); }
    std::string operator()(const Ints& numbers) const { return ListToString(numbers); }
    std::string operator()(const Floats& numbers) const { return ListToString(numbers); }
  };
  return std::visit(Format(), value);
}

}  // namespace tensord
