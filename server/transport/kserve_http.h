// KServe v2's paths and JSON, with Triton's binary tensor extension. HttpServer calls it with a
// whole request, on the thread of its connection.
#ifndef TENSORD_SERVER_TRANSPORT_KSERVE_HTTP_H_
#define TENSORD_SERVER_TRANSPORT_KSERVE_HTTP_H_

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "server/session/engine.h"

namespace tensord::kserve {

// The header that gives the length of a body's JSON, if tensors follow that.
inline constexpr const char* kJsonLengthHeader = "Inference-Header-Content-Length";

struct HttpRequest {
  std::string_view method;
  std::string_view path;
  std::string_view json_length;  // The value of that header, or empty.
  std::string_view body;
};

struct HttpReply {
  unsigned code = 200;
  std::string body = {};
  std::optional<size_t> json_length = {};
};

// Such a request needs no credentials, and gets an empty reply.
bool IsHealthCheck(std::string_view path);

// `abandoned` is as for RunCall.
HttpReply AnswerHttp(Engine& engine, const Caller& caller, const HttpRequest& request,
                     const std::function<bool()>& abandoned);
HttpReply ErrorReply(const Status& status);

}  // namespace tensord::kserve

#endif  // TENSORD_SERVER_TRANSPORT_KSERVE_HTTP_H_
