// The RPCs other than Run, RunStream and those of telemetry.h, as functions from a request to a
// reply that know nothing of gRPC. A transport calls them on the call's thread, once it has
// identified the caller.
#ifndef TENSORD_SERVER_TRANSPORT_QUERIES_H_
#define TENSORD_SERVER_TRANSPORT_QUERIES_H_

#include "server/session/engine.h"
#include "tensord/v1/tensord.pb.h"

namespace tensord {

void AnswerInfo(Engine& engine, v1::InfoReply& reply);
void AnswerListOperators(v1::ListOperatorsReply& reply);
Status AnswerPrepare(Engine& engine, const Caller& caller, const v1::PrepareRequest& request,
                     v1::PrepareReply& reply);
// `next` reads the stream's next message into `message`, and says whether there was one.
Status AnswerPrepareStream(Engine& engine, const Caller& caller, v1::PrepareStreamRequest& message,
                           const std::function<bool()>& next,
                           const std::function<bool()>& abandoned, v1::PrepareReply& reply);
Status AnswerPublish(Engine& engine, const Caller& caller, const v1::PublishRequest& request);
void AnswerListModels(Engine& engine, v1::ListModelsReply& reply);
Status AnswerValidate(Engine& engine, const Caller& caller, const v1::ValidateRequest& request,
                      v1::ValidateReply& reply);
Status AnswerCancel(Engine& engine, const Caller& caller, const v1::CancelRequest& request,
                    v1::CancelReply& reply);
Status AnswerTune(Engine& engine, const Caller& caller, v1::TuneReply& reply);

}  // namespace tensord

#endif  // TENSORD_SERVER_TRANSPORT_QUERIES_H_
