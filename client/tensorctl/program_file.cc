#include "client/tensorctl/program_file.h"

#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/text_format.h>
#include <google/protobuf/util/json_util.h>

#include "core/errors.h"
#include "core/text.h"
#include "proto/convert.h"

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

}  // namespace

StatusOr<Graph> ParseProgram(std::string_view text) {
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff"))
    return InvalidArgument("the file is UTF-16; save it as UTF-8");
  if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
  v1::Program program;
  if (const size_t first = text.find_first_not_of(" \t\r\n");
      first != std::string_view::npos && text[first] == '{') {
    const auto status = pb::util::JsonStringToMessage(std::string(text), &program);
    if (!status.ok())
      return InvalidArgument("it is not a program in JSON: %s",
                             Printable(std::string(status.message())));
  } else {
    FirstError errors;
    pb::TextFormat::Parser parser;
    parser.RecordErrorsTo(&errors);
    if (!parser.ParseFromString(std::string(text), &program)) return errors.status();
  }
  return FromProto(program);
}

}  // namespace tensord
