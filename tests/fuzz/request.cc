// Run, RunStream, Validate and Prepare, from a parsed message on.
#include "fuzz.h"
#include "rig.h"
#include "server/transport/queries.h"
#include "server/transport/run_call.h"

namespace tensord::fuzz {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

std::string Word(Draw& draw) {
  if (draw.Below(8) == 7) return draw.Bytes(draw.Below(20));
  return draw.Pick({"a", "b", "axis", "keep_dims", "dtype", "stride", "layout", "last_index",
                    "out_scale", "out_zero_point", "f32", "f64", "f16", "i32", "i64", "u32",
                    "nhwc"});
}

// Sets or adds one value, somewhere within the message.
void Mutate(Draw& draw, Message& message) {
  const auto* type = message.GetDescriptor();
  const auto* in = message.GetReflection();
  const FieldDescriptor* field = type->field(draw.Below(type->field_count()));
  const bool many = field->is_repeated();
  const int index = many ? draw.Below(in->FieldSize(message, field) + 1) : 0;
  const bool add = many && index == in->FieldSize(message, field);
#define TD_PUT(Kind, value)                                            \
  return add    ? in->Add##Kind(&message, field, value)                \
         : many ? in->SetRepeated##Kind(&message, field, index, value) \
                : in->Set##Kind(&message, field, value)
  switch (field->cpp_type()) {
    case FieldDescriptor::CPPTYPE_MESSAGE:
      return Mutate(draw, add    ? *in->AddMessage(&message, field)
                          : many ? *in->MutableRepeatedMessage(&message, field, index)
                                 : *in->MutableMessage(&message, field));
    case FieldDescriptor::CPPTYPE_STRING:
      TD_PUT(String, Word(draw));
    case FieldDescriptor::CPPTYPE_ENUM:
      TD_PUT(EnumValue, draw.Below(17) - 1);
    case FieldDescriptor::CPPTYPE_BOOL:
      TD_PUT(Bool, draw.Below(2) == 0);
    case FieldDescriptor::CPPTYPE_DOUBLE:
      TD_PUT(Double,
             draw.Below(2) == 0 ? static_cast<double>(draw.Number()) / 4 : draw.Any<double>());
    case FieldDescriptor::CPPTYPE_INT32:
      TD_PUT(Int32, static_cast<int32_t>(draw.Number()));
    case FieldDescriptor::CPPTYPE_INT64:
      TD_PUT(Int64, draw.Number());
    default:
      TD_PUT(UInt64, draw.Number());
  }
#undef TD_PUT
}

// A request that would be served, to start from. FuzzOperators goes deeper into the operators.
v1::RunRequest SoundRequest(Draw& draw, uint64_t buffer) {
  const auto any_op = [&] {
    return draw.Pick({"sum", "floor", "argmax", "reorg", "max", "mean", "prod", "softmax", "concat",
                      "expand_dims"});
  };
  v1::RunRequest request;
  v1::Call& call = *request.mutable_call();
  v1::Tensor& input = *call.add_inputs();
  input.mutable_info()->set_dtype(static_cast<v1::DType>(1 + draw.Below(14)));
  for (int rank = draw.Below(5); rank > 0; --rank)
    input.mutable_info()->add_shape(draw.Pick({2, 1, 0, 3, 5, 21, 40, 130}));
  if (const int place = draw.Below(3); place == 0) {
    input.set_buffer(buffer);
  } else if (place == 1) {
    input.set_data(std::string(4096, 'x'));
  }
  v1::Program program;
  program.add_inputs()->set_name("a");
  std::string last = "a";
  for (int nodes = draw.Below(4); nodes >= 0; --nodes) {
    v1::Program::Node& node = *program.add_nodes();
    node.set_op(any_op());
    node.add_inputs(last);
    node.add_outputs(last += "a");
    const char* name = node.op() == "reorg" ? "stride" : "axis";
    if (node.op() != "floor" && draw.Below(4) != 3)
      (*node.mutable_attributes())[name].set_integer(draw.Below(3));
  }
  program.add_outputs(last);
  if (draw.Below(4) == 3) {
    v1::Program::Constant& constant = *program.add_constants();
    constant.set_name("b");
    constant.mutable_info()->set_dtype(v1::I8);
    constant.mutable_info()->add_shape(2);
    constant.set_data(draw.Below(2) == 0 ? "\x01\xff" : draw.Bytes(2));
    v1::Program::Node& node = *program.add_nodes();
    node.set_op("reshape");
    node.add_inputs(last);
    node.add_outputs(last += "a");
    (*node.mutable_computed())["shape"] = "b";
    program.set_outputs(0, last);
  }
  if (program.nodes_size() > 1) {
    *call.mutable_definition() = program;
  } else {
    call.set_op(program.nodes(0).op());
    *call.mutable_attributes() = program.nodes(0).attributes();
  }
  if (draw.Below(3) == 2) *call.add_outputs() = input;
  return request;
}

void RequireNoBug(const Status& status) {
  Require(status.code() != StatusCode::kInternal, status.message());
}

}  // namespace

void FuzzRequest(Draw& draw) {
  Rig& rig = Rig::Get();
  const std::shared_ptr<Session> session = rig.OpenSession();
  v1::RunRequest request =
      SoundRequest(draw, session->AddBuffer(SoundMemfd(1 << 16).get()).value());
  const bool streamed = draw.Below(2) == 1;
  for (int changes = draw.Below(12); changes > 0; --changes) Mutate(draw, request);
  // Zero strides can make seconds of work, and a window can hold a run for one.
  if (request.timeout_us() >= 0) request.set_timeout_us(5000);

  v1::ValidateRequest validate;
  v1::ValidateReply validated;
  *validate.mutable_call() = request.call();
  if (draw.Below(2) == 1) validate.set_ring_slot(static_cast<uint32_t>(draw.Number()));
  RequireNoBug(AnswerValidate(rig.engine, session->caller(), validate, validated));
  {
    RunCall call(rig.engine, session->caller(), [] { return false; });
    v1::RunReply reply;
    Status status = call.Open(request, streamed);
    if (status.ok() && streamed)
      status = call.Receive(
          std::string(std::min<int64_t>(call.missing_bytes(), 1 << 20) + draw.Below(9) / 8, 'y'));
    if (status.ok()) status = call.Run(reply);
    RequireNoBug(status);
  }
  rig.engine.CloseSession(*session);
  rig.RequireEmpty();
}

}  // namespace tensord::fuzz
