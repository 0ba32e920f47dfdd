#include "proto/request_limits.h"

#include <google/protobuf/io/coded_stream.h>
#include <grpcpp/support/proto_buffer_reader.h>

#include "core/errors.h"
#include "proto/convert.h"

namespace tensord {

namespace {

// The bytes in the field raw_input_contents of a ModelInferRequest.
int64_t CountRawBytes(grpc::ByteBuffer& request) {
  constexpr uint32_t kField = 7;
  constexpr uint32_t kWireTypeOfBytes = 2;
  grpc::ProtoBufferReader reader(&request);
  google::protobuf::io::CodedInputStream input(&reader);
  int64_t bytes = 0;
  int size = 0;
  for (uint32_t tag = input.ReadTag();
       tag % 8 == kWireTypeOfBytes && input.ReadVarintSizeAsInt(&size) && input.Skip(size);
       tag = input.ReadTag()) {
    if (tag / 8 == kField) bytes += size;
  }
  return bytes;
}

}  // namespace

grpc::Status LimitedMessage::Deserialize(grpc::ByteBuffer* buffer,
                                         google::protobuf::MessageLite* message) {
  int64_t size = buffer != nullptr ? static_cast<int64_t>(buffer->Length()) : 0;
  const std::string type = size > kMaxMessageBytes ? std::string(message->GetTypeName()) : "";
  const bool may_be_raw = type == "inference.ModelInferRequest";
  if (may_be_raw) size -= CountRawBytes(*buffer);
  // A client that links this has a limit of its own for replies.
  if (size <= kMaxMessageBytes || type.ends_with("Reply"))
    return grpc::SerializationTraits<google::protobuf::Message>::Deserialize(buffer, message);
  buffer->Clear();
  return {grpc::RESOURCE_EXHAUSTED,
          absl::StrFormat("the message has %d bytes%s; it may have %d", size,
                          may_be_raw ? " besides its raw contents" : "", kMaxMessageBytes)};
}

}  // namespace tensord
