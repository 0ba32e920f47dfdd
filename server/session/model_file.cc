#include "server/session/model_file.h"

#include <unistd.h>

#include <array>
#include <cstdio>
#include <memory>

#include "core/errors.h"
#include "kernels/base/digest.h"
#include "kernels/base/preemption.h"
#include "proto/convert.h"

namespace tensord {
namespace {

constexpr std::string_view kFirstLine = "tensord-model-1\n";
// With the models that it calls inlined, a program may be larger than the message that it came in.
constexpr uint64_t kLargestSection = uint64_t{64} << 20;

struct CloseFile {
  void operator()(std::FILE* file) const { std::fclose(file); }
};
using File = std::unique_ptr<std::FILE, CloseFile>;

Status Damaged(const char* how) { return Error(StatusCode::kDataLoss, "it is damaged: %s", how); }

Status Write(std::FILE* file, const void* data, int64_t size) {
  for (int64_t at = 0; at < size; at += kBytesBetweenPoints) {
    PreemptionPoint();
    const size_t count = std::min(size - at, kBytesBetweenPoints);
    if (std::fwrite(static_cast<const char*>(data) + at, 1, count, file) != count)
      return SystemError("cannot write");
  }
  return {};
}

Status Read(std::FILE* file, void* data, int64_t size) {
  for (int64_t at = 0; at < size; at += kBytesBetweenPoints) {
    PreemptionPoint();
    const size_t count = std::min(size - at, kBytesBetweenPoints);
    if (std::fread(static_cast<char*>(data) + at, 1, count, file) != count)
      return std::ferror(file) != 0 ? SystemError("cannot read") : Damaged("it ends too soon");
  }
  return {};
}

std::string DigestsOf(const CheckedProgram& program) {
  std::string digests;
  for (const CheckedProgram::Weight& weight : program.weights) digests += weight.constant->digest();
  return digests;
}

}  // namespace

Status WriteModelFile(const std::filesystem::path& path, const ModelDescription& description,
                      const CheckedProgram& program) {
  v1::ModelDescription described;
  ToProto(description, described);
  v1::Program graph;
  ToProto(program.ToGraph(), graph, false);
  std::array<std::string, 4> sections = {described.SerializeAsString(), graph.SerializeAsString(),
                                         DigestsOf(program)};
  sections[3] = Digest({sections[0], sections[1], sections[2]});

  const File file(std::fopen(path.c_str(), "we"));
  if (file == nullptr) return SystemError("cannot create");
  TD_RETURN_IF_ERROR(Write(file.get(), kFirstLine.data(), kFirstLine.size()));
  for (const std::string& section : sections) {
    const uint64_t size = section.size();
    if (size > kLargestSection)
      return InvalidArgument("the program takes %d bytes; it may take %d", size, kLargestSection);
    TD_RETURN_IF_ERROR(Write(file.get(), &size, sizeof(size)));
    TD_RETURN_IF_ERROR(Write(file.get(), section.data(), std::ssize(section)));
  }
  for (const CheckedProgram::Weight& weight : program.weights)
    TD_RETURN_IF_ERROR(Write(file.get(), weight.constant->data(), weight.constant->size()));
  if (std::fflush(file.get()) != 0 || fsync(fileno(file.get())) != 0)
    return SystemError("cannot write");
  return {};
}

StatusOr<RestoredModel> ReadModelFile(const std::filesystem::path& path,
                                      const PrepareModel& prepare) {
  const File file(std::fopen(path.c_str(), "re"));
  if (file == nullptr) return SystemError("cannot open");
  std::string line(kFirstLine.size(), '\0');
  TD_RETURN_IF_ERROR(Read(file.get(), line.data(), std::ssize(line)));
  if (line != kFirstLine)
    return Damaged("it does not start with tensord-model-1, or is of a later release");
  std::array<std::string, 4> sections;
  for (std::string& section : sections) {
    uint64_t size = 0;
    TD_RETURN_IF_ERROR(Read(file.get(), &size, sizeof(size)));
    if (size > kLargestSection) return Damaged("a section is too large");
    section.resize(size);
    TD_RETURN_IF_ERROR(Read(file.get(), section.data(), std::ssize(section)));
  }
  v1::ModelDescription described;
  v1::Program message;
  if (sections[3] != Digest({sections[0], sections[1], sections[2]}) ||
      !described.ParseFromString(sections[0]) || !message.ParseFromString(sections[1])) {
    return Damaged("its program does not match its checksum");
  }
  RestoredModel model;
  TD_ASSIGN_OR_RETURN(model.description, FromProto(described));
  TD_ASSIGN_OR_RETURN(const Graph graph, FromProto(message, false));
  TD_ASSIGN_OR_RETURN(model.program, prepare(graph, [&](std::span<std::byte> room) {
                        return Read(file.get(), room.data(), std::ssize(room));
                      }));
  if (DigestsOf(*model.program) != sections[2])
    return Damaged("its weights do not match their checksums");
  return model;
}

}  // namespace tensord
