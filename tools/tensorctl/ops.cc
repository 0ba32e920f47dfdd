#include "tools/tensorctl/ops.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "tools/tensorctl/console.h"

namespace tensord {
namespace {

using Operators = std::vector<OperatorDescription>;

std::string UsageOf(const AttributeDescription& attribute) {
  constexpr const char* kValues[] = {"", " N", " X", " TEXT", " N[,N...]", " X[,X...]"};
  if (attribute.default_value == Attribute(true)) return FlagOf(attribute) + "=false";
  return FlagOf(attribute) + (attribute.choices.empty()
                                  ? kValues[static_cast<int>(attribute.type)]
                                  : " " + absl::StrJoin(attribute.choices, "|"));
}

std::string HelpOf(const AttributeDescription& attribute) {
  if (attribute.required) return attribute.help + " Required.";
  if (!attribute.default_value || attribute.default_value == Attribute(false))
    return attribute.help;
  const auto* text = std::get_if<std::string>(&*attribute.default_value);
  return attribute.help +
         " Default: " + (text != nullptr ? *text : AttributeToString(*attribute.default_value)) +
         ".";
}

// "(x, weights, bias?)", "(x...)" or "(x) -> values, indices".
std::string OperandsOf(const OperatorDescription& op) {
  std::vector<std::string> inputs = op.inputs;
  for (int64_t i = std::ssize(inputs) - op.optional_inputs; i < std::ssize(inputs); ++i) {
    if (i >= 0) inputs[i] += "?";
  }
  const std::string text = "(" + absl::StrJoin(inputs, ", ") + (op.repeats_input ? "...)" : ")");
  if (!op.outputs_from.empty()) return text + " -> as many as " + op.outputs_from;
  return op.outputs.size() > 1 ? text + " -> " + absl::StrJoin(op.outputs, ", ") : text;
}

// The types that the first input may have. A complete family is given as "floats" or "integers".
std::string TypesOf(const OperatorDescription& op) {
  if (op.types.size() == kAllDTypes.size()) return "any";
  std::vector<DType> rest = op.types;
  std::vector<std::string> names;
  for (const auto& [name, is_member] :
       {std::pair("floats", &IsFloat), std::pair("integers", &IsInteger)}) {
    if (std::ranges::count_if(rest, is_member) != std::ranges::count_if(kAllDTypes, is_member))
      continue;
    std::erase_if(rest, is_member);
    names.emplace_back(name);
  }
  for (const DType dtype : rest) names.emplace_back(DTypeName(dtype));
  return absl::StrJoin(names, ", ");
}

// A sentence, or nothing if there is no input.
std::string TypesLine(const OperatorDescription& op) {
  if (op.inputs.empty()) return "";
  return absl::StrCat("Types of ", op.inputs[0], ": ", TypesOf(op),
                      op.in_place ? ". It can work in place." : ".");
}

void PrintOperator(const OperatorDescription& op) {
  PrintLine("%s%s: %s", op.name, OperandsOf(op), op.help);
  if (!op.inputs.empty()) PrintLine("%s", TypesLine(op));
  for (const AttributeDescription& attribute : op.attributes) {
    PrintLine("  %s", UsageOf(attribute));
    PrintLine("      %s", HelpOf(attribute));
  }
}

std::string Cell(const std::string& text) {
  return absl::StrReplaceAll(Printable(text), {{"|", "\\|"}});
}

std::string KindOf(const AttributeDescription& attribute) {
  const bool listed = !attribute.choices.empty() && attribute.name != "dtype";
  return listed ? Cell(absl::StrJoin(attribute.choices, ", ")) : AttributeTypeName(attribute.type);
}

// A row for each operator that has `count` attributes, which is 0 or 1.
void PrintTable(const char* title, const Operators& operators, size_t count) {
  std::string rows;
  for (const OperatorDescription& op : operators) {
    if (op.attributes.size() != count) continue;
    absl::StrAppendFormat(&rows, "| `%s` | %s | %s%s |", Cell(op.name + OperandsOf(op)),
                          Cell(op.help), TypesOf(op), op.in_place ? "; in place" : "");
    for (const AttributeDescription& attribute : op.attributes) {
      absl::StrAppendFormat(&rows, " `%s` (%s): %s |", Cell(attribute.name), KindOf(attribute),
                            Cell(HelpOf(attribute)));
    }
    rows += "\n";
  }
  if (rows.empty()) return;
  absl::PrintF("\n## %s\n\n| Operator | Does | First input |%s\n| --- | --- | --- |%s\n%s", title,
               count > 0 ? " Attribute |" : "", count > 0 ? " --- |" : "", rows);
}

// An operator's section of the reference page, without its name and help. Operators with the same
// body share one section.
std::string SectionBody(const OperatorDescription& op) {
  std::string text = op.inputs.empty() ? "" : Printable(TypesLine(op)) + "\n\n";
  text += "| Attribute | Type | Meaning |\n| --- | --- | --- |\n";
  for (const AttributeDescription& attribute : op.attributes) {
    absl::StrAppendFormat(&text, "| `%s` | %s | %s |\n", Cell(attribute.name), KindOf(attribute),
                          Cell(HelpOf(attribute)));
  }
  return text;
}

void PrintSections(Operators operators) {
  std::erase_if(operators, [](const OperatorDescription& op) { return op.attributes.size() < 2; });
  while (!operators.empty()) {
    const std::string body = SectionBody(operators[0]);
    std::vector<std::string> names;
    std::string list;
    std::erase_if(operators, [&](const OperatorDescription& op) {
      if (SectionBody(op) != body) return false;
      names.push_back(Printable(op.name));
      list += Printable(absl::StrCat("- `", op.name, OperandsOf(op), "`: ", op.help)) + "\n";
      return true;
    });
    absl::PrintF("\n## %s\n\n%s\n%s", absl::StrJoin(names, ", "), list, body);
  }
}

void PrintReference(const Operators& operators) {
  absl::PrintF(
      "# Operators\n\nThis page is the output of `tensorctl ops --markdown`. "
      "[Numerics](numerics.md) has the rules for\n"
      "results. In `tensorctl`, an attribute such as `keep_dims` is the flag `--keep-dims`.\n\n"
      "An input with `?` may be left out, with those after it; one with `...` may be repeated.\n"
      "\"Floats\" are f32, f16, bf16 and f64; \"integers\" have 8 to 64 bits, with or without a "
      "sign.\n"
      "\"In place\" means that the output may be the first input.\n");
  PrintTable("Without attributes", operators, 0);
  PrintTable("With one attribute", operators, 1);
  PrintSections(operators);
}

}  // namespace

Status NoSuchOperator(const Operators& operators, const std::string& name) {
  std::vector<std::string> similar;
  for (const OperatorDescription& op : operators) {
    if (op.name.find(name.substr(0, 3)) != std::string::npos) similar.push_back(op.name);
  }
  return InvalidArgument(
      "there is no operator %s; %s`tensorctl ops` lists all", Quoted(name),
      similar.empty() ? "" : "similar are " + absl::StrJoin(similar, ", ") + "; ");
}

Status OpsCommand(const Command& command) {
  TD_ASSIGN_OR_RETURN(const Client client, Client::Connect(command.target, command.client));
  TD_ASSIGN_OR_RETURN(Operators operators, client.ListOperators());
  if (!command.work.empty()) {
    const auto found = std::ranges::find(operators, command.work, &OperatorDescription::name);
    if (found == operators.end()) return NoSuchOperator(operators, command.work);
    operators = {*found};
  }
  if (command.markdown) {
    PrintReference(operators);
  } else if (!command.work.empty()) {
    PrintOperator(operators[0]);
  } else {
    for (const OperatorDescription& op : operators) PrintLine("%-19s %s", op.name, op.help);
  }
  return {};
}

}  // namespace tensord
