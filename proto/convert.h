// Conversions between the protobuf messages of tensord.proto and the value types of core/. The
// client library, tensorctl and the daemon all use them, on any thread. FromProto checks what it
// reads, since a message may come from anybody.
#ifndef TENSORD_PROTO_CONVERT_H_
#define TENSORD_PROTO_CONVERT_H_

#include <string>

#include "core/graph.h"
#include "core/model_description.h"
#include "core/operator_description.h"
#include "core/run_options.h"
#include "core/status.h"
#include "core/tensor_info.h"
#include "tensord/v1/tensord.pb.h"

namespace tensord {

// Trailing metadata on every error that the daemon itself sends. An error without it came from gRPC
// or a proxy, and says nothing of what became of the run.
inline constexpr const char* kAnsweredKey = "tensord-answered";

using AttributeMap = google::protobuf::Map<std::string, v1::Attribute>;

// The largest gRPC message that the daemon reads or writes, and the size of a stream's chunks.
inline constexpr int kMaxMessageBytes = 4 << 20;
inline constexpr int64_t kChunkBytes = 256 << 10;

// A TensorInfo's padding, valid region and lock are not sent.
void ToProto(const TensorInfo& info, v1::TensorInfo& message);
StatusOr<TensorInfo> FromProto(const v1::TensorInfo& message);

void ToProto(const Attributes& attributes, AttributeMap& message);
StatusOr<Attributes> FromProto(const AttributeMap& message);

// Without `with_data`, each constant's `data` is empty, and its bytes are sent or stored
// separately. The constants of a graph from FromProto point into the message, which must outlive
// them.
void ToProto(const Graph& graph, v1::Program& message, bool with_data = true);
StatusOr<Graph> FromProto(const v1::Program& message, bool with_data = true);

void ToProto(const ModelDescription& description, v1::ModelDescription& message);
StatusOr<ModelDescription> FromProto(const v1::ModelDescription& message);

void ToProto(const OperatorDescription& description, v1::OperatorDescription& message);
OperatorDescription FromProto(const v1::OperatorDescription& message);

void ToProto(const LayerTime& layer, v1::LayerTime& message);
LayerTime FromProto(const v1::LayerTime& message);

// Checks and converts the raw numbers of a request or a ring entry.
StatusOr<RunOptions> MakeRunOptions(int device, int priority, int64_t timeout_us);

}  // namespace tensord

#endif  // TENSORD_PROTO_CONVERT_H_
