// KServe's HTTP requests: their JSON, and the tensors that may follow it.
#include "fuzz.h"
#include "rig.h"
#include "server/transport/kserve_http.h"

namespace tensord::fuzz {
namespace {

// Publishes "m", the absolute values of "x", as "y".
bool PublishModel(Engine& engine) {
  Graph graph;
  graph.outputs = graph.Add("abs", {graph.AddInput()}, {}, 1);
  const Caller caller = engine.CallerOf({});
  const ProgramPtr program = engine.program_cache().Prepare(caller.client.user, graph).value();
  engine.model_store()
      .Publish(caller.client.user,
               {.name = "m", .inputs = {{"x"}}, .outputs = {{"y"}}, .program = program->name})
      .OrThrow();
  return true;
}

// Mostly `usual`, and otherwise any JSON.
std::string Value(Draw& draw, const std::string& usual) {
  if (draw.Below(8) < 7) return usual;
  switch (draw.Below(5)) {
    case 0:
      return std::to_string(draw.Number());
    case 1:
      return "[" + Value(draw, usual) + "," + Value(draw, "1") + "]";
    case 2:
      return R"({"name":)" + Value(draw, usual) + "}";
    case 3:
      return draw.Bytes(draw.Below(8));
    default:
      return draw.Pick({"null", "true", "1e999", "-0.5", R"("")", "[]", "{}", R"("BOOL")",
                        R"("FP16")", R"("INT64")", R"("\ud800")"});
  }
}

}  // namespace

void FuzzKserve(Draw& draw) {
  Rig& rig = Rig::Get();
  [[maybe_unused]] static const bool kPublished = PublishModel(rig.engine);
  const bool is_plain = draw.empty();
  const bool is_binary = draw.Below(2) == 1;
  std::string input = R"({"name":)" + Value(draw, R"("x")");
  input += R"(,"datatype":)" + Value(draw, R"("FP32")");
  input += R"(,"shape":)" + Value(draw, "[" + Value(draw, "2") + "]");
  input += is_binary ? R"(,"parameters":{"binary_data_size":)" + Value(draw, "8") + "}}"
                     : R"(,"data":)" + Value(draw, "[" + Value(draw, "-1") + ",2.5]") + "}";
  std::string body = R"({"id":)" + Value(draw, R"("a")");
  body += R"(,"inputs":)" + Value(draw, "[" + Value(draw, input) + "]");
  body += R"(,"outputs":)" +
          Value(draw, R"([{"name":"y","parameters":{"binary_data":)" + Value(draw, "true") + "}}]");
  body += R"(,"parameters":)" + Value(draw, R"({"priority":)" + Value(draw, "2") + "}") + "}";
  const std::string length = is_binary ? Value(draw, std::to_string(body.size())) : "";
  if (is_binary) body += std::string(8 + draw.Below(16) / 15, 'b');
  if (draw.Below(16) == 15) body[draw.Any<uint16_t>() % body.size()] = draw.Any<char>();
  const std::string path = "/v2/models/" + Value(draw, "m") + "/" + Value(draw, "infer");

  const kserve::HttpReply reply = kserve::AnswerHttp(
      rig.engine, rig.engine.CallerOf({}), {"POST", path, length, body}, [] { return false; });
  Require(reply.code != 500 && (reply.code == 200 || !is_plain), reply.body);
  rig.RequireEmpty();
}

}  // namespace tensord::fuzz
