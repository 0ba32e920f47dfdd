"""Triton's own clients use published models, by gRPC and by HTTP."""

import ast
import json
import random
import socket
import ssl
import subprocess
import urllib.error
import urllib.request

import gevent.ssl
import grpc
import numpy as np
import onnx
import pytest
import small_models
import tensord
import tritonclient.grpc
import tritonclient.http
from texts import X, load, normal, parse
from tritonclient.grpc import service_pb2, service_pb2_grpc
from tritonclient.utils import InferenceServerException, np_to_triton_dtype
from waiting import eventually

NAMES = "{0: 'café \\U0001f41d', 1: \"it's\"} \U0001f41d"
ENDLESS = """g (float[2,3] x) => (float[2,3] y) <bool yes = {1}> {
    y = Loop("", yes, x) <body = b (int64 i, bool c, float[2,3] v) => (bool d, float[2,3] w) {
        d = Identity(c)  w = Neg(v)
    }>
}"""
ADDER = """g (float[N,3] a, int8[1] b) => (float[N,3] sum, int64[N] best) {
    more = Cast<to = 1>(b)  sum = Add(a, more)  best = ArgMax<axis = 1, keepdims = 0>(a)
}"""
FEED = {"b": np.array([-2], "i1"), "a": X}


def free_addresses():
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        return {
            "listen": f"127.0.0.1:{a.getsockname()[1]}",
            "listen_http": f"127.0.0.1:{b.getsockname()[1]}",
        }


@pytest.fixture(scope="module")
def td():
    addresses = free_addresses()
    with tensord.spawn(opencl_device="none", **addresses) as connection:
        model = parse(ADDER)
        onnx.helper.set_model_props(model, {"names": NAMES, "vocabulary": "x" * 1_000_000})
        connection.load(model.SerializeToString()).publish("adder")
        load(connection, ENDLESS).publish("endless")
        connection.addresses = addresses
        yield connection


class Triton:
    def __init__(self, way, addresses, headers=None, **options):
        self.module = getattr(tritonclient, way)
        address = addresses["listen" if way == "grpc" else "listen_http"]
        self.client, self.headers = self.module.InferenceServerClient(address, **options), headers
        self.as_json = {"as_json": True} if way == "grpc" else {}

    def infer(self, model, feed, outputs=(), **options):
        inputs = []
        for name, x in feed.items():
            inputs.append(self.module.InferInput(name, x.shape, np_to_triton_dtype(x.dtype)))
            inputs[-1].set_data_from_numpy(x)
        wanted = [*map(self.module.InferRequestedOutput, outputs)] or None
        return self.client.infer(model, inputs, outputs=wanted, headers=self.headers, **options)


@pytest.fixture(params=["grpc", "http"])
def triton(request, td):
    made = Triton(request.param, td.addresses)
    yield made
    made.client.close()


def test_a_model_is_described(triton):
    client, as_json = triton.client, triton.as_json
    assert client.is_server_live() and client.is_server_ready()
    assert client.get_server_metadata(**as_json)["name"] == "tensord"
    assert "adder" in str(client.get_model_repository_index())
    ready = [("adder", ""), ("adder", "1"), ("adder", "2"), ("other", "")]
    assert [client.is_model_ready(*which) for which in ready] == [True, True, False, False]
    inputs = client.get_model_metadata("adder", **as_json)["inputs"]
    assert [(x["name"], x["datatype"], [*map(int, x["shape"])]) for x in inputs] == [
        ("a", "FP32", [-1, 3]),
        ("b", "INT8", [1]),
    ]
    config = client.get_model_config("adder", **as_json)
    config = config.get("config", config)
    assert [
        (x["data_type"], [*map(int, x["dims"])]) for x in config["input"] + config["output"]
    ] == [
        ("TYPE_FP32", [-1, 3]),
        ("TYPE_INT8", [1]),
        ("TYPE_FP32", [-1, 3]),
        ("TYPE_INT64", [-1]),
    ]
    # As Ultralytics reads it.
    assert ast.literal_eval(config["parameters"]["metadata"]["string_value"]) == {"names": NAMES}


@pytest.mark.parametrize("rows", [0, 2, 640 * 640])
def test_inputs_and_outputs_go_by_name(triton, rows):
    a = normal(rows, 3)
    for outputs in (), ("best", "sum"):
        result = triton.infer("adder", FEED | {"a": a}, outputs, request_id="7", priority=3)
        np.testing.assert_array_equal(result.as_numpy("sum"), a - 2, strict=True)
        np.testing.assert_array_equal(result.as_numpy("best"), a.argmax(1), strict=True)
    assert triton.infer("adder", FEED, ["best"]).as_numpy("sum") is None


def test_outputs_whose_shapes_depend_on_data(td, triton):
    td.load(small_models.suppressor()).publish("suppressor")
    boxes = np.float32([[[0, 0, 1, 1], [0, 0, 1, 1.1], [5, 5, 6, 6]]])
    result = triton.infer("suppressor", {"boxes": boxes, "scores": np.float32([[[0.5, 0.9, 0.7]]])})
    assert result.as_numpy("kept").tolist() == [[0, 0, 1], [0, 0, 2]]
    load(td, "g (float[2,3] x) => (int64[2,N] y) { y = NonZero(x) }").publish("nonzero")
    assert np.array_equal(triton.infer("nonzero", {"x": X}).as_numpy("y"), X.nonzero())


@pytest.mark.parametrize(
    "model, feed, options, says",
    [
        ("other", FEED, {}, "no model is published as 'other'"),
        ("adder", {"a": X}, {}, "'b' is missing"),
        ("adder", FEED | {"c": X}, {}, "3 inputs were given"),
        ("adder", FEED | {"a": X.astype("f8")}, {}, r"'a' is f64\[2,3\]; it must be f32"),
        ("adder", FEED, {"outputs": ["worst"]}, "no output 'worst'"),
        ("adder", FEED, {"priority": 1}, "realtime"),
        ("adder", FEED, {"sequence_id": 4}, "sequence_id is not supported"),
        ("adder", FEED | {"a": np.zeros((2**21, 3), "f4")}, {}, "20971520"),
        ("endless", {"x": X}, {"timeout": 50_000}, "timeout"),
    ],
)
def test_an_error_names_its_cause(triton, model, feed, options, says):
    with pytest.raises(InferenceServerException, match=says):
        triton.infer(model, feed, **options)
    assert triton.infer("adder", FEED).as_numpy("best").tolist() == [2, 2]


def test_typed_contents_and_what_may_be_large(td):
    with grpc.insecure_channel(td.target) as channel:
        infer = service_pb2_grpc.GRPCInferenceServiceStub(channel).ModelInfer
        request = service_pb2.ModelInferRequest(model_name="adder", id="7")
        request.inputs.add(name="a", datatype="FP32", shape=[1, 3]).contents.fp32_contents[:] = X[1]
        small = request.inputs.add(name="b", datatype="INT8", shape=[1]).contents.int_contents
        small[:] = [-3]
        reply = infer(request)
        assert reply.id == "7" and reply.raw_output_contents[0] == X[0].tobytes()
        small[:] = [128]
        with pytest.raises(grpc.RpcError, match="128 does not fit"):
            infer(request)
        request.id = "x" * (5 << 20)
        with pytest.raises(grpc.RpcError, match="besides its raw contents"):
            infer(request)
        for method in "Ping", "Run", "Prepare", "Trace":
            with pytest.raises(grpc.RpcError, match="it may have 4194304"):
                channel.unary_unary(f"/tensord.v1.Tensord/{method}")(request.SerializeToString())
        # A stream whose message is not read ends with an error, whatever the cause.
        large = small_models.message((1, small_models.message((1, b""))), (2, b"x" * (5 << 20)))
        for method in "RunStream", "PrepareStream":
            with pytest.raises(grpc.RpcError, match="first message must have a request"):
                list(channel.stream_stream(f"/tensord.v1.Tensord/{method}")(iter([large])))


def post(td, body, path="/v2/models/adder/infer", **headers):
    data = body if isinstance(body, bytes) else json.dumps(body).encode()
    request = urllib.request.Request(f"http://{td.addresses['listen_http']}{path}", data, headers)
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as reply:
            return reply.status, json.load(reply)
    except urllib.error.HTTPError as error:
        return error.code, json.load(error)["error"]


def plain():
    a = {"name": "a", "datatype": "FP32", "shape": [2, 3], "data": X.tolist()}
    return {"id": "7", "inputs": [a, {"name": "b", "datatype": "INT8", "shape": [1], "data": [-2]}]}


def test_plain_json(td):
    status, reply = post(td, plain())
    assert (status, reply["id"]) == (200, "7")
    assert [(x["shape"], x["data"]) for x in reply["outputs"]] == [
        ([2, 3], [*(X - 2).flat]),
        ([2], [2, 2]),
    ]
    for data in [128], [1.5], ["1"], [1, 2], [2**64 - 1]:
        body = plain()
        body["inputs"][1]["data"] = data
        assert post(td, body)[0] == 400
    assert post(td, b"[" * 1_000_000 + b"]" * 1_000_000)[0] == 400
    assert post(td, b" " * 5_000_000)[0] == 413
    for name in "priority", "timeout":
        assert "must be a number" in post(td, plain() | {"parameters": {name: "3"}})[1]
    assert post(td, plain(), "/v2/models/%ff%1b/infer")[0] == 404
    assert post(td, plain(), Origin="http://localhost")[0] == 403
    assert post(td, plain(), **{"Inference-Header-Content-Length": "9999"})[0] == 400


def test_a_request_takes_no_more_memory_than_its_quota():
    addresses = free_addresses()
    with tensord.spawn(opencl_device="none", max_daemon_bytes="32M", **addresses) as td:
        td.addresses = addresses
        assert post(td, b"[" * 4_000_000)[0] == 429
        host, port = addresses["listen_http"].split(":")
        with socket.create_connection((host, int(port)), 60) as endless:
            endless.sendall(b"POST /v2/health/live HTTP/1.1\r\nHost: a\r\n")
            with pytest.raises(ConnectionError):
                endless.sendall(b"Transfer-Encoding:\r\n\r\n" + bytes(150 << 20))


def test_any_json_gets_an_answer(td):
    chance = random.Random(0)
    values = [None, True, -1, 2**63, 1e300, "FP32", [], {}, [[2**62, 4]], [2**62, 4], [-1], [{}]]
    values += [{"binary_data_size": n} for n in (-1, 0, 9, "a")] + [{"timeout": 1e300}]
    statuses = set()
    for _ in range(500):
        body = plain() | {"outputs": [{"name": "sum"}]}
        place = chance.choice([body, *body["inputs"], *body["outputs"]])
        place[chance.choice([*place, "parameters"])] = chance.choice(values)
        statuses.add(post(td, body)[0])
    assert statuses == {200, 400}


def test_a_run_ends_when_its_caller_goes(td):
    def held():
        return td.info().counters["grpc_calls"]

    body = json.dumps({"inputs": [plain()["inputs"][0] | {"name": "x"}]})
    host, port = td.addresses["listen_http"].split(":")
    with socket.create_connection((host, int(port))) as connection:
        head = f"POST /v2/models/endless/infer HTTP/1.1\r\nHost: a\r\nContent-Length: {len(body)}"
        connection.sendall(f"{head}\r\n\r\n{body}".encode())
        eventually(lambda: held() == 1)
    eventually(lambda: held() == 0)


@pytest.mark.parametrize("way", ["grpc", "http"])
def test_tls_with_tokens_and_certificates(tmp_path, monkeypatch, way):
    monkeypatch.chdir(tmp_path)
    signed = ["-CA", "ca.crt", "-CAkey", "ca.key"]
    for name, signer in [("server", []), ("ca", []), ("stranger", []), ("arm", signed)]:
        command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout "
        command += (
            f"{name}.key -out {name}.crt -subj /CN={name} -addext subjectAltName=IP:127.0.0.1"
        )
        subprocess.run(command.split() + signer, check=True, capture_output=True)
    (tmp_path / "tokens").write_text("0123456789abcdef camera")
    files = {"tls_cert": "server.crt", "tls_key": "server.key", "tls_client_ca": "ca.crt"}
    addresses = free_addresses()

    def best(token=None, certificate=None):
        options = {"root_certificates": "server.crt"}
        if certificate:
            options |= {
                "private_key": f"{certificate}.key",
                "certificate_chain": f"{certificate}.crt",
            }
        if way == "http":
            context = gevent.ssl.create_default_context(cafile="server.crt")
            if certificate:
                context.load_cert_chain(f"{certificate}.crt", f"{certificate}.key")
            options = {"ssl_context_factory": lambda **_: context}
        headers = token and {"authorization": f"Bearer {token}"}
        triton = Triton(way, addresses, headers, ssl=True, **options)
        assert certificate or triton.client.is_server_live()
        return triton.infer("adder", FEED).as_numpy("best").tolist()

    with tensord.spawn(opencl_device="none", token_file="tokens", **files, **addresses) as td:
        load(td, ADDER).publish("adder")
        assert best("0123456789abcdef") == best(certificate="arm") == [2, 2]
        for token, says in [(None, "needs a token"), ("0123456789abcdeg", "not one of those")]:
            with pytest.raises(InferenceServerException, match=says):
                best(token)
        with pytest.raises((InferenceServerException, ssl.SSLError)):
            best(certificate="stranger")


def test_http_beyond_loopback_needs_tls():
    with (
        pytest.raises(tensord.InvalidArgumentError, match=r"listen-http: .* needs tls-cert"),
        tensord.spawn(listen_http="0.0.0.0:0", opencl_device="none"),
    ):
        pass
