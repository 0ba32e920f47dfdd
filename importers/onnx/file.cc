#include "importers/onnx/file.h"

#include <fcntl.h>
#include <google/protobuf/io/coded_stream.h>
#include <unistd.h>

#include <algorithm>
#include <climits>

#include "absl/strings/numbers.h"
#include "core/errors.h"
#include "core/text.h"

namespace tensord::importer {
namespace {

namespace fs = std::filesystem;

// Once parsed, two bytes of a file can become a message of hundreds of bytes, or a string of
// dozens. These limits bound the memory that a small file can claim.
constexpr int64_t kMaxMessages = int64_t{1} << 18;
constexpr int64_t kMaxStrings = int64_t{1} << 20;
constexpr int kMaxNesting = 100;  // Protobuf's own limit.

Status NotAModel() { return InvalidArgument("it is not an ONNX or a TFLite model, or is damaged"); }

struct Field {
  bool is_delimited() const { return tag % 8 == 2; }
  uint64_t number() const { return tag / 8; }

  uint64_t tag;
  std::string_view value;  // Empty for a varint.
};

// Removes the first field from `bytes`; nullopt if it is damaged. The field's value is a view, so
// weights are not copied.
std::optional<Field> TakeField(std::string_view& bytes) {
  google::protobuf::io::CodedInputStream input(
      reinterpret_cast<const uint8_t*>(bytes.data()),
      static_cast<int>(std::min<size_t>(bytes.size(), INT_MAX)));
  const uint32_t tag = input.ReadTag();
  const uint32_t wire_type = tag % 8;
  uint64_t varint = 0;
  const bool has_varint = wire_type == 0 || wire_type == 2;
  if (tag == 0 || (has_varint ? !input.ReadVarint64(&varint) : wire_type != 1 && wire_type != 5))
    return std::nullopt;
  const uint64_t length = wire_type == 2 ? varint : wire_type == 1 ? 8 : wire_type == 5 ? 4 : 0;
  bytes.remove_prefix(input.CurrentPosition());
  if (length > bytes.size()) return std::nullopt;
  const Field field = {tag, bytes.substr(0, length)};
  bytes.remove_prefix(length);
  return field;
}

// The messages of onnx.proto. A flat one holds no other.
enum class Kind {
  kModel,
  kTraining,
  kFunction,
  kGraph,
  kNode,
  kAttribute,
  kSparse,
  kTensor,
  kAnnotation,
  kValue,
  kType,
  kTensorType,
  kSequenceType,
  kMapType,
  kShape,
  kFlat
};

// Which message a field holds, if any. The lite runtime has no descriptors to ask.
std::optional<Kind> KindOf(Kind outer, uint64_t number) {
  using enum Kind;
  static constexpr struct {
    Kind outer;
    uint64_t number;
    Kind inner;
  } kFields[] = {{kModel, 7, kGraph},       {kModel, 8, kFlat},        {kModel, 14, kFlat},
                 {kModel, 20, kTraining},   {kModel, 25, kFunction},   {kTraining, 1, kGraph},
                 {kTraining, 2, kGraph},    {kTraining, 3, kFlat},     {kTraining, 4, kFlat},
                 {kFunction, 7, kNode},     {kFunction, 9, kFlat},     {kFunction, 11, kAttribute},
                 {kGraph, 1, kNode},        {kGraph, 5, kTensor},      {kGraph, 11, kValue},
                 {kGraph, 12, kValue},      {kGraph, 13, kValue},      {kGraph, 14, kAnnotation},
                 {kGraph, 15, kSparse},     {kNode, 5, kAttribute},    {kAttribute, 5, kTensor},
                 {kAttribute, 6, kGraph},   {kAttribute, 10, kTensor}, {kAttribute, 11, kGraph},
                 {kAttribute, 14, kType},   {kAttribute, 15, kType},   {kAttribute, 22, kSparse},
                 {kAttribute, 23, kSparse}, {kSparse, 1, kTensor},     {kSparse, 2, kTensor},
                 {kTensor, 3, kFlat},       {kTensor, 13, kFlat},      {kAnnotation, 2, kFlat},
                 {kValue, 2, kType},        {kType, 1, kTensorType},   {kType, 4, kSequenceType},
                 {kType, 5, kMapType},      {kType, 8, kTensorType},   {kType, 9, kSequenceType},
                 {kTensorType, 2, kShape},  {kSequenceType, 1, kType}, {kMapType, 2, kType},
                 {kShape, 1, kFlat}};
  for (const auto& field : kFields) {
    if (field.outer == outer && field.number == number) return field.inner;
  }
  return std::nullopt;
}

struct Records {
  int64_t messages = 0;
  int64_t strings = 0;  // And packed lists.
};

// Refuses a file of too many records before any of them takes memory.
Status CountRecords(std::string_view message, Kind kind, int depth, Records& records) {
  if (depth > kMaxNesting) return NotAModel();
  while (!message.empty()) {
    const std::optional<Field> field = TakeField(message);
    if (!field) return NotAModel();
    if (!field->is_delimited()) continue;
    const std::optional<Kind> inner = KindOf(kind, field->number());
    if (!inner) {
      if (++records.strings <= kMaxStrings) continue;
      return Error(StatusCode::kUnimplemented, "it has more than %d names and other strings",
                   kMaxStrings);
    }
    if (++records.messages > kMaxMessages) {
      return Error(StatusCode::kUnimplemented,
                   "it has more than %d nodes, attributes, tensors and other records",
                   kMaxMessages);
    }
    TD_RETURN_IF_ERROR(CountRecords(field->value, *inner, depth + 1, records));
  }
  return {};
}

// Merges all of `message` but one field into `proto`, and returns that field's values.
StatusOr<std::vector<std::string_view>> MergeExcept(std::string_view message, int number,
                                                    google::protobuf::MessageLite& proto) {
  TD_ASSIGN_OR_RETURN(Fields fields, SplitFields(message, number));
  if (fields.rest.size() > INT_MAX || !proto.MergeFromString(fields.rest)) return NotAModel();
  return std::move(fields.chosen);
}

// Follows no symbolic link, so a path that was checked cannot be made to lead elsewhere.
StatusOr<UniqueFd> OpenBelow(const fs::path& folder, const fs::path& below) {
  UniqueFd fd(open(folder.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
  for (auto part = below.begin(); fd.valid() && part != below.end(); ++part) {
    const int flags = std::next(part) == below.end() ? O_RDONLY | O_NONBLOCK : O_PATH | O_DIRECTORY;
    fd = UniqueFd(openat(fd.get(), part->c_str(), flags | O_NOFOLLOW | O_CLOEXEC));
  }
  if (!fd.valid()) return SystemError("opening it");
  return fd;
}

bool GoesUp(const fs::path& path) {
  return std::find(path.begin(), path.end(), "..") != path.end();
}

// Where a model's external data may lie: first, its own folder, which must be canonical.
//
// In Hugging Face's cache each file of a snapshot is a link into the repository's blobs/, and a
// large blob may in turn be a link into the blobs/ that the repositories share.
std::vector<fs::path> FoldersOf(const fs::path& model) {
  std::vector<fs::path> folders = {model.parent_path()};
  std::error_code error;
  const fs::path target = fs::read_symlink(model, error);
  if (error) return folders;
  const fs::path blobs = fs::canonical((folders[0] / target).parent_path(), error);
  if (error || blobs.filename() != "blobs") return folders;
  folders.push_back(blobs);
  const fs::path shared = blobs.parent_path().parent_path() / "blobs";
  if (fs::exists(shared / ".huggingface-shared-blobs", error)) folders.push_back(shared);
  return folders;
}

}  // namespace

StatusOr<Fields> SplitFields(std::string_view message, int number) {
  Fields fields;
  while (!message.empty()) {
    const char* const start = message.data();
    const std::optional<Field> field = TakeField(message);
    if (!field) return NotAModel();
    if (field->is_delimited() && field->number() == static_cast<uint64_t>(number)) {
      fields.chosen.push_back(field->value);
    } else {
      fields.rest.append(start, message.data() - start);
    }
  }
  return fields;
}

StatusOr<std::unique_ptr<ModelFile>> ModelFile::Parse(const Bytes& bytes, const fs::path& path) {
  auto file = std::make_unique<ModelFile>();
  if (bytes.mapping != nullptr) file->mappings_.push_back(bytes.mapping);
  if (std::error_code error; fs::is_regular_file(path, error)) {
    const fs::path folder = fs::canonical(path.has_parent_path() ? path.parent_path() : ".", error);
    if (!error) file->folders_ = FoldersOf(folder / path.filename());
  }
  TD_RETURN_IF_ERROR(file->ParseModel(bytes));
  return file;
}

Status ModelFile::ParseModel(const Bytes& bytes) {
  Records records;
  TD_RETURN_IF_ERROR(CountRecords(bytes.view, Kind::kModel, 0, records));
  TD_ASSIGN_OR_RETURN(const auto graphs,
                      MergeExcept(bytes.view, onnx::ModelProto::kGraphFieldNumber, model_));
  if (graphs.size() != 1) return NotAModel();
  onnx::GraphProto& graph = *model_.mutable_graph();
  TD_ASSIGN_OR_RETURN(const auto initializers,
                      MergeExcept(graphs[0], onnx::GraphProto::kInitializerFieldNumber, graph));
  for (const std::string_view initializer : initializers) {
    onnx::TensorProto& tensor = *graph.add_initializer();
    TD_ASSIGN_OR_RETURN(const auto raw,
                        MergeExcept(initializer, onnx::TensorProto::kRawDataFieldNumber, tensor));
    if (!raw.empty()) raw_data_[&tensor] = {raw.back(), bytes.owner};
  }
  return {};
}

StatusOr<Bytes> ModelFile::ExternalFile(const std::string& location) {
  if (folders_.empty())
    return InvalidArgument("only a model that is loaded from a file can have any");
  const fs::path given(location);
  const Status outside =
      InvalidArgument("it must be a regular file in or below the model's folder");
  if (location.size() >= PATH_MAX || location.find('\0') != std::string::npos ||
      given.is_absolute() || GoesUp(given)) {
    return outside;
  }
  std::error_code error;
  const fs::path real = fs::canonical(folders_[0] / given, error);
  if (error) return SystemError("opening it", error.value());
  if (const auto found = external_.find(real); found != external_.end()) return found->second;
  const auto folder = std::ranges::find_if(
      folders_, [&](const fs::path& allowed) { return !GoesUp(real.lexically_relative(allowed)); });
  if (folder == folders_.end() || !fs::is_regular_file(real, error)) return outside;
  TD_ASSIGN_OR_RETURN(const UniqueFd fd, OpenBelow(*folder, real.lexically_relative(*folder)));
  if (!IsRegular(fd.get())) return outside;
  TD_ASSIGN_OR_RETURN(const Bytes bytes, Bytes::OfFile(fd.get()));
  if (bytes.mapping != nullptr) mappings_.push_back(bytes.mapping);
  return external_[real] = bytes;
}

StatusOr<Bytes> ModelFile::ExternalData(const onnx::TensorProto& tensor, int64_t size) {
  std::string location;
  uint64_t offset = 0;
  auto length = static_cast<uint64_t>(size);
  for (const onnx::StringStringEntryProto& entry : tensor.external_data()) {
    if (entry.key() == "location") location = entry.value();
    uint64_t* number = entry.key() == "offset" ? &offset : nullptr;
    if (entry.key() == "length") number = &length;
    if (number != nullptr && !absl::SimpleAtoi(entry.value(), number)) {
      return InvalidArgument("the %s of its external data is %s; it must be a count of bytes",
                             entry.key(), Quoted(entry.value()));
    }
  }
  StatusOr<Bytes> file = ExternalFile(location);
  if (!file.ok()) return file.status().In("external data " + Quoted(location));
  if (offset > file->view.size() || length > file->view.size() - offset) {
    return InvalidArgument("its external data is %d bytes at offset %d, but %s has only %d", length,
                           offset, Quoted(location), file->view.size());
  }
  return Bytes{file->view.substr(offset, length), file->owner};
}

StatusOr<std::optional<Bytes>> ModelFile::RawData(const onnx::TensorProto& tensor, int64_t size) {
  if (tensor.data_location() == onnx::TensorProto::EXTERNAL) {
    TD_ASSIGN_OR_RETURN(Bytes bytes, ExternalData(tensor, size));
    return bytes;
  }
  if (const auto found = raw_data_.find(&tensor); found != raw_data_.end()) return found->second;
  if (tensor.has_raw_data()) return Bytes::Own(tensor.raw_data());
  return std::optional<Bytes>();
}

}  // namespace tensord::importer
