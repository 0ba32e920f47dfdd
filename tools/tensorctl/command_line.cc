#include "tools/tensorctl/command_line.h"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cmath>
#include <functional>
#include <iostream>

#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "core/text.h"

namespace tensord {
namespace {

// Stricter than CLI11, which reads 010 as octal and clamps what overflows.
int64_t ParseInteger(const std::string& flag, const std::string& text) {
  int64_t value = 0;
  if (!absl::SimpleAtoi(text, &value))
    throw CLI::ValidationError(flag, Quoted(text) + " must be a whole number of at most 64 bits");
  return value;
}

double ParseReal(const std::string& flag, const std::string& text) {
  double value = 0;
  if (!absl::SimpleAtod(text, &value))
    throw CLI::ValidationError(flag, Quoted(text) + " must be a number");
  return value;
}

double ParseSeconds(const std::string& flag, const std::string& text) {
  const double seconds = ParseReal(flag, text);
  if (seconds >= 1e-6 && seconds <= 1e6) return seconds;
  throw CLI::ValidationError(flag, Quoted(text) + " must be from 0.000001 to 1000000 seconds");
}

template <typename Number>
std::vector<Number> ParseList(const std::string& flag, const std::string& text,
                              Number (*parse)(const std::string&, const std::string&),
                              const char* separators = ",") {
  std::vector<Number> values;
  if (text.empty()) return values;
  for (const absl::string_view part : absl::StrSplit(text, absl::ByAnyChar(separators)))
    values.push_back(parse(flag, std::string(part)));
  return values;
}

Attribute ParseAttribute(const AttributeDescription& attribute, const std::string& text) {
  const std::string flag = FlagOf(attribute);
  if (attribute.type == AttributeType::kInt) return ParseInteger(flag, text);
  if (attribute.type == AttributeType::kFloat) return ParseReal(flag, text);
  if (attribute.type == AttributeType::kInts) return ParseList(flag, text, ParseInteger);
  if (attribute.type == AttributeType::kFloats) return ParseList(flag, text, ParseReal);
  return text;
}

void AddAttributes(CLI::App& app, const std::vector<AttributeDescription>& attributes,
                   Attributes& values) {
  for (const AttributeDescription& attribute : attributes) {
    // An attribute takes the place of a common flag of its name.
    if (CLI::Option* common = app.get_option_no_throw(FlagOf(attribute))) app.remove_option(common);
    if (attribute.type == AttributeType::kBool) {
      app.add_flag_function(
          FlagOf(attribute), [&](int64_t count) { values[attribute.name] = count > 0; },
          attribute.help);
    } else {
      app.add_option_function<std::string>(
             FlagOf(attribute),
             [&](const std::string& text) {
               values[attribute.name] = ParseAttribute(attribute, text);
             },
             attribute.help)
          ->required(attribute.required);
    }
  }
}

template <typename T>
void AddChoice(CLI::App& app, const std::string& flag, T& value,
               const std::vector<std::pair<std::string, T>>& choices, const std::string& help) {
  const std::string names = absl::StrJoin(
      choices, "|", [](std::string* out, const auto& choice) { *out += choice.first; });
  const auto choose = [=, &value](const std::string& text) {
    const auto found = std::ranges::find(choices, text, &std::pair<std::string, T>::first);
    if (found == choices.end())
      throw CLI::ValidationError(flag, Quoted(text) + " must be one of " + names);
    value = found->second;
  };
  app.add_option_function<std::string>(flag, choose, help)->type_name(names);
}

// If `parse` is false, the flags are listed for --help but their values are ignored, since the work
// may turn out to be an operator with attributes of the same names.
void AddPhotoFlags(CLI::App& app, PhotoFlags& photo, bool parse) {
  using Setter = std::function<void(const std::string&)>;
  const auto add = [&](const std::string& flag, const char* value, const char* help,
                       const Setter& set) {
    app.add_option_function<std::string>(
           flag, parse ? set : [](const std::string&) {}, help)
        ->type_name(value)
        ->group("A model with a photo");
  };
  add("--size", "N|WxH", "Default: that of the model's input.", [&](const std::string& text) {
    photo.size = ParseList("--size", text, ParseInteger, "x,");
    if (photo.size.empty() || photo.size.size() > 2 || std::ranges::min(photo.size) < 1)
      throw CLI::ValidationError("--size", Quoted(text) + " must be like 224 or 640x480");
    photo.size = {photo.size.front(), photo.size.back()};
  });
  const auto numbers = [&](const std::string& name) -> Setter {
    return [&, name](const std::string& text) {
      photo.preprocess[name] = ParseList("--" + name, text, ParseReal);
    };
  };
  const auto add_word = [&](const std::string& name, const char* choices, const char* help) {
    add("--" + name, choices, help, [&, name, choices](const std::string& text) {
      const std::vector<std::string> words = absl::StrSplit(choices, '|');
      if (std::ranges::count(words, text) == 0)
        throw CLI::ValidationError("--" + name, Quoted(text) + " must be one of " + choices);
      photo.preprocess[name] = text;
    });
  };
  add("--mean", "X[,X,X]", "Subtracted from pixels. Default: 0.", numbers("mean"));
  add("--deviation", "X[,X,X]", "Then divides them. Default: 1.", numbers("deviation"));
  add_word("units", "auto|fractions|levels",
           "Whether pixels are 0 to 1, or 0 to 255. Default: as the mean and deviation show.");
  add_word("fit", "stretch|letterbox|crop", "For another aspect. Default: stretch.");
  add_word("order", "rgb|bgr", "Of the channels that the model takes. Default: rgb.");
  add("--labels", "FILE", "The names of the classes: one a line, or in JSON.",
      [&](const std::string& text) { photo.labels = text; });
  add("--top", "N", "How many classes or boxes to print. Default: 5, or 300.",
      [&](const std::string& text) {
        photo.top = ParseInteger("--top", text);
        if (*photo.top < 1)
          throw CLI::ValidationError("--top", Quoted(text) + " must be at least 1");
      });
  add("--threshold", "X", "The least score of a box. Default: 0.25.", [&](const std::string& text) {
    photo.threshold = ParseReal("--threshold", text);
    if (!(*photo.threshold >= 0 && *photo.threshold <= 1))
      throw CLI::ValidationError("--threshold", Quoted(text) + " must be from 0 to 1");
  });
}

void AddShapes(CLI::App& app, Command& command) {
  const auto add = [&](const std::vector<std::string>& all) {
    for (const std::string& text : all) {
      const size_t equals = text.rfind('=');
      if (equals == std::string::npos)
        throw CLI::ValidationError("--shape", Quoted(text) + " must be like input=1,3,224,224");
      command.shapes[text.substr(0, equals)] =
          ParseList("--shape", text.substr(equals + 1), ParseInteger, "x,");
    }
  };
  app.add_option_function<std::vector<std::string>>("--shape", add,
                                                    "Of a model's input that is made up.")
      ->type_name("NAME=N,N...")
      ->allow_extra_args(false);
}

void AddPrecision(CLI::App& app, Command& command) {
  AddChoice(app, "--precision", command.precision,
            {{"f32", Precision::kF32}, {"f16", Precision::kF16}},
            "For a model's file: f16 uses half precision, on a device that has it.");
}

void AddJobOptions(CLI::App& app, Command& command, const WorkSyntax* work) {
  app.footer("An operator's attributes are flags too; `tensorctl ops OP` lists them.");
  app.add_option(
         "OP|MODEL|PROGRAM", command.work,
         "An operator, a .onnx or .tflite file, a published model's name, or a program's .txtpb or "
         ".json file.")
      ->required();
  app.add_option("INPUT", command.inputs, "A .npy, PNG or JPEG file for each input.")
      ->required(work != nullptr && work->needs_input);
  AddChoice(app, "--device", command.options.device,
            {{"auto", Device::kAuto}, {"cpu", Device::kCpu}, {"gpu", Device::kGpu}},
            "Where it runs.");
  AddChoice(app, "--priority", command.options.priority,
            {{"realtime", Priority::kRealtime},
             {"normal", Priority::kNormal},
             {"background", Priority::kBackground}},
            "Default: normal.");
  AddChoice(app, "--transport", command.client.use_ring, {{"auto", true}, {"grpc", false}},
            "auto uses the ring where it can.");
  app.add_option_function<std::string>(
         "--timeout",
         [&](const std::string& text) {
           command.options.timeout =
               std::chrono::microseconds(std::llround(ParseSeconds("--timeout", text) * 1e6));
         },
         "After this long the daemon stops a run.")
      ->type_name("SECONDS");
  app.add_option_function<std::string>(
         "--scale", [&](const std::string& text) { command.scale = ParseReal("--scale", text); },
         "Marks the inputs as quantized.")
      ->type_name("S");
  app.add_option_function<std::string>(
         "--zero-point",
         [&](const std::string& text) { command.zero_point = ParseInteger("--zero-point", text); },
         "Their zero point. Default: 0.")
      ->type_name("Z");
  if (work != nullptr && work->is_model) AddPrecision(app, command);
  if (work == nullptr || work->is_model) AddPhotoFlags(app, command.photo, work != nullptr);
  if (work == nullptr) {
    app.allow_extras();
  } else {
    AddAttributes(app, work->attributes, command.attributes);
  }
}

}  // namespace

std::string FlagOf(const AttributeDescription& attribute) {
  std::string flag = "--" + attribute.name;
  std::ranges::replace(flag, '_', '-');
  return flag;
}

Command ParseCommand(std::vector<std::string> arguments, const WorkSyntax* work) {
  Command command = {.arguments = arguments};
  CLI::App app("Inspects tensord, and runs operators, models and programs on it.", "tensorctl");
  app.set_version_flag("--version", "tensorctl " TENSORD_VERSION);
  app.require_subcommand(0, 1);
  const auto add_target = [&](CLI::App& to) {
    to.add_option("--target", command.target,
                  "Default: $TENSORD_TARGET, or unix:/run/tensord/tensord.sock.")
        ->type_name("unix:PATH|HOST:PORT");
    const auto add_file = [&](const char* flag, std::string& path, const char* help) {
      to.add_option(flag, path, help)->type_name("FILE")->group("Remote daemons");
    };
    add_file("--tls-ca", command.client.tls_ca,
             "Use TLS, and trust this certificate. Default: $TENSORD_TLS_CA.");
    add_file("--tls-cert", command.client.tls_cert, "This client's. Default: $TENSORD_TLS_CERT.");
    add_file("--tls-key", command.client.tls_key, "Its key. Default: $TENSORD_TLS_KEY.");
    add_file("--token-file", command.client.token_file, "Default: $TENSORD_TOKEN_FILE.");
  };
  const auto add_seconds = [&](CLI::App& to, const std::string& flag, const char* help) {
    const auto set = [&, flag](const std::string& text) {
      command.seconds = ParseSeconds(flag, text);
    };
    to.add_option_function<std::string>(flag, set, help)->type_name("S");
  };
  const auto add = [&](const char* name, const char* help, bool has_json) -> CLI::App& {
    CLI::App& added = *app.add_subcommand(name, help);
    add_target(added);
    if (has_json) added.add_flag("--json", command.json, "Print one JSON object.");
    return added;
  };
  add_target(app);
  add("info", "Show the daemon's devices, limits and counters.", true);
  CLI::App& ops = add("ops", "List the operators, or describe one.", false);
  ops.add_option("OP", command.work, "The operator to describe.");
  ops.add_flag("--markdown", command.markdown, "Print the reference page.");
  CLI::App& run = add("run", "Run an operator, a model or a program on files.", true);
  run.add_option("-o,--output", command.outputs, "A .npy or .png file for each output.")
      ->required(work != nullptr && !work->is_model)
      ->allow_extra_args(false);
  run.add_flag("--mask", command.mask,
               "A PNG shows the best class of each pixel, whatever the channels.");
  AddJobOptions(run, command, work);
  CLI::App& bench = add("bench", "Time round trips of an operator, a model or a program.", true);
  add_seconds(bench, "--seconds", "How long to measure. Default: 2.");
  bench.add_option("--clients", command.clients, "Processes, each with one call in flight.")
      ->check(CLI::Range(1, 1000))
      ->capture_default_str();
  bench.add_flag("--profile", command.profile, "Time each layer.");
  bench.add_option("-o,--output", command.outputs, "With --profile: a trace that Perfetto opens.")
      ->expected(1)
      ->allow_extra_args(false)
      ->needs("--profile");
  if (work != nullptr && work->is_model) AddShapes(bench, command);
  AddJobOptions(bench, command, work);
  CLI::App& check = add("check", "Say whether a model will run, and with how much memory.", true);
  check.add_option("MODEL", command.work, "An ONNX or a TFLite file, or model:NAME.")->required();
  AddPrecision(check, command);
  AddShapes(check, command);
  CLI::App& load = add("load", "Publish a model, for any client to run by name.", false);
  load.add_option("NAME", command.published_name, "Letters, digits, _ and -.")->required();
  load.add_option("MODEL", command.work, "An ONNX or a TFLite file.")->required();
  AddPrecision(load, command);
  add("unload", "Withdraw a published model.", false)
      .add_option("NAME", command.published_name, "As it was loaded.")
      ->required();
  add("models", "List the published models.", true);
  CLI::App& top = add("top", "Show what each client and device is doing, live.", true);
  add_seconds(top, "--interval", "Between screens. Default: 2.");
  top.add_option("--count", command.count, "How many screens. Default: one, unless on a terminal.")
      ->check(CLI::Range(1, 1'000'000'000));
  CLI::App& trace = add("trace", "Record every run, in a file that Perfetto opens.", false);
  trace.add_option("-o,--output", command.outputs, "The file. Default: tensord-trace.json.")
      ->expected(1)
      ->allow_extra_args(false);
  add_seconds(trace, "--seconds", "How long to record, unless interrupted. Default: 2.");
  add("doctor", "Find what keeps the daemon or its GPU from working, and say what to type.", false);
  CLI::App& report = add("report", "Check and time each device, and write a page to share.", false);
  report.add_option("-o,--output", command.outputs, "The file. Default: tensord-report.md.")
      ->expected(1)
      ->allow_extra_args(false);
  const auto set_limit = [&](const std::string& text) {
    command.limit = ParseSeconds("--seconds", text);
  };
  report
      .add_option_function<std::string>("--seconds", set_limit, "The most to take. Default: 300.")
      ->type_name("S");
  add("ping", "Time empty gRPC calls.", true);
  add("tune", "Find and store the best OpenCL work-group size.", false);

  try {
    std::ranges::reverse(arguments);
    app.parse(arguments);
    if (app.get_subcommands().empty())
      throw CLI::ValidationError(
          "a command is needed: info, ops, run, bench, check, load, unload, models, top, trace, "
          "doctor, report, ping or tune");
    if (!command.work.empty() && !app.remaining(true).empty()) {
      // Until the operator is known, a flag's value cannot be told from the operator's name.
      const auto place = [&](const std::string& word) {
        return std::ranges::find(command.arguments, word);
      };
      const std::string flag = app.remaining(true)[0];
      if (place(flag) < place(command.work))
        throw CLI::ValidationError(Quoted(flag) +
                                   " is not known here; attributes go after the operator");
    }
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() == 0) throw EarlyExit{app.exit(error)};
    std::cerr << "tensorctl: " << Printable(error.what())
              << "\nRun tensorctl --help, or tensorctl ops OP, for the flags.\n";
    throw EarlyExit{2};
  }
  command.name = app.get_subcommands()[0]->get_name();
  return command;
}

}  // namespace tensord
