// Limits the size of each request before it is parsed, since a parsed message can take a hundred
// times its bytes. gRPC has one limit for all methods, which must be large enough for KServe's
// tensors. The generated services include this, and gRPC calls it on a call's thread.
#ifndef TENSORD_PROTO_REQUEST_LIMITS_H_
#define TENSORD_PROTO_REQUEST_LIMITS_H_

#include <google/protobuf/message.h>
#include <grpcpp/impl/codegen/proto_utils.h>
#include <grpcpp/support/byte_buffer.h>

namespace tensord {

// Of a KServe request, with its raw tensors.
inline constexpr int kMaxInferBytes = 20 << 20;

class LimitedMessage : public grpc::SerializationTraits<google::protobuf::Message> {
 public:
  // Fails if a request has over kMaxMessageBytes, not counting KServe's raw tensors.
  static grpc::Status Deserialize(grpc::ByteBuffer* buffer, google::protobuf::MessageLite* message);
};

namespace v1 {
class PrepareStreamRequest;
class RunStreamRequest;
class TraceRequest;
}  // namespace v1

}  // namespace tensord

// gRPC reads the message of a unary call as its base class, and that of a stream as its own.
template <>
class grpc::SerializationTraits<google::protobuf::MessageLite> : public tensord::LimitedMessage {};
template <>
class grpc::SerializationTraits<tensord::v1::PrepareStreamRequest>
    : public tensord::LimitedMessage {};
template <>
class grpc::SerializationTraits<tensord::v1::RunStreamRequest> : public tensord::LimitedMessage {};
template <>
class grpc::SerializationTraits<tensord::v1::TraceRequest> : public tensord::LimitedMessage {};

#endif  // TENSORD_PROTO_REQUEST_LIMITS_H_
