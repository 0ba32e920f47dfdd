#include "tools/tensorctl/program_file.h"

#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/text_format.h>
#include <google/protobuf/util/json_util.h>

#include "absl/strings/str_replace.h"
#include "core/copy.h"
#include "core/errors.h"
#include "core/files.h"
#include "core/text.h"
#include "proto/convert.h"
#include "tools/tensorctl/npy.h"
#include "tools/tensorctl/text_file.h"

namespace tensord {
namespace {

namespace pb = google::protobuf;

class FirstError : public pb::io::ErrorCollector {
 public:
  void AddError(int line, int column, const std::string& message) override {
    if (status_.ok())
      status_ = InvalidArgument("line %d, column %d: %s", line + 1, column + 1, Printable(message));
  }
  const Status& status() const { return status_; }

 private:
  Status status_;
};

Status ReadConstant(const std::filesystem::path& folder, v1::Program::Constant& constant) {
  if (constant.name().find('/') != std::string::npos)
    return InvalidArgument("its name has a slash; the file must lie beside the program");
  TD_ASSIGN_OR_RETURN(std::string file, ReadFile(folder / constant.name()));
  TD_ASSIGN_OR_RETURN(const Array array, ParseNpy(std::move(file)));
  const TensorInfo dense = array.info.Packed();
  ToProto(dense, *constant.mutable_info());
  std::string& data = *constant.mutable_data();
  data.resize(dense.dense_size());
  CopyTensor(array.info, reinterpret_cast<const std::byte*>(array.memory.data()), dense,
             reinterpret_cast<std::byte*>(data.data()));
  return {};
}

}  // namespace

StatusOr<Graph> ParseProgram(std::string_view file, const std::filesystem::path& folder) {
  if (file.starts_with('\x08'))
    return InvalidArgument("it is not text; if it is an ONNX model, its name must end in .onnx");
  TD_ASSIGN_OR_RETURN(std::string text, DecodeText(file));
  // Protobuf ends a comment only at a line feed.
  absl::StrReplaceAll({{"\r\n", "\n"}, {"\r", "\n"}}, &text);
  const auto message = std::make_shared<v1::Program>();
  v1::Program& program = *message;
  if (const size_t first = text.find_first_not_of(" \t\r\n");
      first != std::string_view::npos && text[first] == '{') {
    const auto status = pb::util::JsonStringToMessage(text, &program);
    if (!status.ok())
      return InvalidArgument("it is not a program in JSON: %s",
                             Printable(std::string(status.message())));
  } else {
    FirstError errors;
    pb::TextFormat::Parser parser;
    parser.RecordErrorsTo(&errors);
    if (!parser.ParseFromString(text, &program)) return errors.status();
  }
  for (v1::Program::Constant& constant : *program.mutable_constants()) {
    if (constant.has_info() || !constant.name().ends_with(".npy")) continue;
    TD_RETURN_IF_ERROR(
        ReadConstant(folder, constant).In("the constant " + Quoted(constant.name())));
  }
  TD_ASSIGN_OR_RETURN(Graph graph, FromProto(program));
  // The constants point into the message, so they take shared ownership of it.
  for (Graph::Constant& constant : graph.constants) constant.data = {message, constant.data.get()};
  return graph;
}

}  // namespace tensord
