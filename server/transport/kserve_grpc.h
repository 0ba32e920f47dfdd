// KServe v2's gRPC service, for published models. GrpcServer registers it beside tensord.v1, and
// each call runs on one of gRPC's threads.
#ifndef TENSORD_SERVER_TRANSPORT_KSERVE_GRPC_H_
#define TENSORD_SERVER_TRANSPORT_KSERVE_GRPC_H_

#include <grpcpp/impl/service_type.h>
#include <grpcpp/server_context.h>

#include <functional>
#include <memory>

#include "server/session/engine.h"

namespace tensord::kserve {

// Identifies a call's caller, and runs the function for it within its quota of calls.
using Admit =
    std::function<grpc::Status(grpc::ServerContext&, const std::function<Status(const Caller&)>&)>;

std::unique_ptr<grpc::Service> MakeGrpcService(Engine& engine, Admit admit);

}  // namespace tensord::kserve

#endif  // TENSORD_SERVER_TRANSPORT_KSERVE_GRPC_H_
