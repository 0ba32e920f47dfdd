"""The ways of storing a tensor, and files that are damaged or hostile."""

import os
import random

import numpy as np
import onnx
import pytest
import tensord
from numpy.testing import assert_array_equal
from onnx import TensorProto, helper, numpy_helper
from texts import X, parse, refusal


def giving(tensor):
    """A model whose output is an initializer named w."""
    model = parse("g () => (float y) { y = Identity(w) }")
    is_sparse = isinstance(tensor, onnx.SparseTensorProto)
    (model.graph.sparse_initializer if is_sparse else model.graph.initializer).append(tensor)
    return model.SerializeToString()


@pytest.mark.parametrize("raw", [False, True])
@pytest.mark.parametrize("dtype", [*"efdbBhHiIlL?F"])
def test_stored_types(td, dtype, raw):
    values = np.array([[0, 1, -2], [100, -100, 7]]).astype(dtype)
    kind = helper.np_dtype_to_tensor_dtype(values.dtype)
    tensor = helper.make_tensor("w", kind, [2, 3], values.tobytes() if raw else values, raw=raw)
    assert_array_equal(td.load(giving(tensor))(), values, strict=True)


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
def test_sparse_initializers(td, indices):
    def sparse(shape):
        values = numpy_helper.from_array(np.float32([7, 8]), "w")
        positions = numpy_helper.from_array(np.int64(indices))
        return giving(helper.make_sparse_tensor(values, positions, shape))

    assert_array_equal(td.load(sparse([2, 3]))(), [[0, 7, 0], [0, 0, 8]])
    assert "it has the index" in refusal(td, sparse([2, 2]), "INVALID_ARGUMENT")
    assert "256 MiB" in refusal(td, sparse([1 << 20, 1 << 20]))


def external(folder, **entries):
    tensor = TensorProto(name="w", data_type=1, dims=[2, 3], data_location=TensorProto.EXTERNAL)
    for key, value in entries.items():
        tensor.external_data.add(key=key, value=str(value))
    (folder / "model.onnx").write_bytes(giving(tensor))
    return folder / "model.onnx"


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "model"
    (folder / "below").mkdir(parents=True)
    (tmp_path / "outside").write_bytes(X.tobytes())
    (folder / "small").write_bytes(X.tobytes())
    (folder / "below/large").write_bytes(bytes((1 << 20) + 1) + X.tobytes())
    (folder / "link").symlink_to("small")
    (folder / "link_out").symlink_to("../outside")
    (folder / "up").symlink_to("..")
    os.mkfifo(folder / "pipe")
    return folder


@pytest.mark.parametrize(
    "entries",
    [
        {"location": "small"},
        {"location": "./link", "length": 24},
        {"location": "below/large", "offset": (1 << 20) + 1, "length": 24},
    ],
)
def test_external_data(td, folder, entries):
    assert_array_equal(td.load(external(folder, **entries))(), X)


@pytest.mark.parametrize(
    "location",
    ["../outside", "below/../small", "link_out", "up/outside", "pipe", "below", "", "small\0"],
)
def test_external_data_stays_in_the_folder(td, folder, location):
    message = refusal(td, external(folder, location=location), "INVALID_ARGUMENT")
    assert "in or below the model's folder" in message


@pytest.mark.parametrize(
    "entries, says",
    [
        ({"offset": 1}, "has only 24"),
        ({"offset": 2**64 - 1, "length": 24}, "has only 24"),
        ({"offset": -1}, "count of bytes"),
        ({"length": 8}, "needs 24"),
    ],
)
def test_external_ranges_are_checked(td, folder, entries, says):
    assert says in refusal(td, external(folder, location="small", **entries), "INVALID_ARGUMENT")


def test_external_data_needs_a_relative_path_and_a_file(td, folder):
    absolute = external(folder, location=folder / "small")
    assert "in or below" in refusal(td, absolute, "INVALID_ARGUMENT")
    in_memory = external(folder, location="small").read_bytes()
    assert "loaded from a file" in refusal(td, in_memory, "INVALID_ARGUMENT")


@pytest.mark.parametrize("in_shared_store", ["", "model", "data", "model data"])
def test_a_model_in_hugging_faces_cache(td, tmp_path, in_shared_store):
    blobs, store = tmp_path / "models--a--b/blobs", tmp_path / "blobs"
    snapshot = blobs.parent / "snapshots/0123/onnx"
    for made in (blobs, snapshot, store / "ab"):
        made.mkdir(parents=True)
    (store / ".huggingface-shared-blobs").touch()
    external(tmp_path, location="model.onnx_data").rename(blobs / "model")
    (blobs / "data").write_bytes(X.tobytes())
    for name in in_shared_store.split():
        (blobs / name).rename(store / "ab" / name)
        (blobs / name).symlink_to(f"../../blobs/ab/{name}")
    (snapshot / "model.onnx").symlink_to("../../../blobs/model")
    (snapshot / "model.onnx_data").symlink_to("../../../blobs/data")
    assert_array_equal(td.load(snapshot / "model.onnx")(), X)

    (blobs / "data").unlink()
    (blobs.parent / "outside").write_bytes(X.tobytes())
    (blobs / "data").symlink_to("../outside")
    assert "in or below" in refusal(td, snapshot / "model.onnx", "INVALID_ARGUMENT")


def test_a_link_to_a_model_does_not_open_its_targets_folder(td, folder):
    external(folder, location="link_out").rename(folder.parent / "real.onnx")
    (folder / "model.onnx").symlink_to("../real.onnx")
    assert "in or below" in refusal(td, folder / "model.onnx", "INVALID_ARGUMENT")


def test_a_large_file_is_not_kept_in_memory(td, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    weights = np.arange(1 << 20, dtype=np.float32)
    path = tmp_path / "large.onnx"
    path.write_bytes(giving(numpy_helper.from_array(weights, "w")))
    model = td.load(path)
    with open("/proc/self/smaps") as file:
        mapping = file.read().split(str(tmp_path))[1].split()
    assert mapping[mapping.index("Rss:") + 1] == "0"
    path.unlink()
    assert_array_equal(model(), weights)
    assert not os.listdir(tmp_path)


def test_a_git_lfs_pointer_is_named(td):
    pointer = b"version https://git-lfs.github.com/spec/v1\nsize 1\n"
    assert "git lfs pull" in refusal(td, pointer, "INVALID_ARGUMENT")


def field(number, content):
    """A length-delimited field of protobuf."""

    def varint(n):
        return bytes([n]) if n < 128 else bytes([n % 128 + 128]) + varint(n >> 7)

    return varint(number << 3 | 2) + varint(len(content)) + content


@pytest.mark.parametrize(
    "path, says",
    [
        pytest.param([7, 1], "262144 nodes", id="nodes"),
        pytest.param([7, 5], "262144 nodes", id="initializers"),
        pytest.param([7, 1, 5], "262144 nodes", id="attributes"),
        pytest.param([7, 1, 5, 6, 1], "262144 nodes", id="nodes of a branch"),
        pytest.param([25, 7], "262144 nodes", id="nodes of a function"),
        pytest.param([7, 11, 2, 1, 2, 1], "262144 nodes", id="extents"),
        pytest.param([7, 1, 1], "1048576 names", id="inputs of a node"),
    ],
)
def test_a_flood_of_empty_records_is_refused(td, path, says):
    content = field(path[-1], b"") * ((1 << 20) + 1)
    for number in reversed(path[:-1]):
        content = field(number, content)
    assert f"more than {says}" in refusal(td, content)


def test_many_records_are_read(td):
    model = parse("g (float[2,3] x) => (float y) { y = Relu(x) }")
    model.graph.value_info.extend([model.graph.input[0]] * 40_000)  # Six messages each.
    assert_array_equal(td.load(model.SerializeToString())(X), X)


def test_names_are_made_printable(td):
    model = parse("g (float[1] x) => (float y) { y = Relu(x) }")
    model.graph.node[0].op_type = "\x1b[2J"
    assert "\\x1b[2J" in refusal(td, model.SerializeToString())


def test_damaged_files_give_errors(td):
    whole = parse(
        """g (float[2,3] x) => (float y) <int64[2] s = {3, 2}> {
            a = Reshape(x, s)  y = Softmax<axis = 0>(a)
        }"""
    ).SerializeToString()
    assert "not an ONNX or a TFLite model" in refusal(td, whole[:-30], "INVALID_ARGUMENT")
    draw, refused = random.Random(1), 0
    for _ in range(200):
        damaged = bytearray(whole)
        damaged[draw.randrange(len(whole))] = draw.randrange(256)
        try:
            td.load(bytes(damaged))
        except tensord.Error:
            refused += 1
    assert refused > 100
    assert td.load(whole)(X).shape == (3, 2)
