"""tensord-frigate speaks the protocol of Frigate's zmq detector."""

import json
import random
import shutil

import numpy as np
import pytest
import zmq
from small_models import model, node

HEIGHT, WIDTH = 64, 96
FRAME = np.zeros((1, 3, HEIGHT, WIDTH), "f4")
# Left, top, right, bottom, score and class. The first is suppressed, and the last is too weak.
BOXES = np.array(
    [
        [9, 20, 25, 36, 0.8, 1],
        [32, 16, 80, 48, 0.6, 2],
        [8, 20, 24, 36, 0.9, 1],
        [1, 1, 9, 9, 0.3, 0],
    ],
    "f4",
)
SIZE = np.array([WIDTH, HEIGHT] * 2, "f4")
CORNERS, SCORES, CLASSES = BOXES[:, :4], BOXES[:, 4], BOXES[:, 5]
CENTRES = np.hstack([(CORNERS[:, :2] + CORNERS[:, 2:]) / 2, CORNERS[:, 2:] - CORNERS[:, :2]])
BY_CLASS = np.eye(3, dtype="f4")[CLASSES.astype(int)] * SCORES[:, None]
ROWS = np.column_stack([CLASSES, SCORES, (CORNERS / SIZE)[:, [1, 0, 3, 2]]])
WANTED = np.pad(ROWS[[2, 1]], [(0, 18), (0, 0)])


def yolo(scale=1):
    return np.pad(np.hstack([CENTRES / scale, BY_CLASS]), [(0, 122), (0, 0)])[None].astype("f4")


def yolox():
    table = np.zeros((1, 126, 8), "f4")
    cells = [(13, 8, 1, 1), (97, 16, 1, 0), (125, 32, 2, 1), (0, 8, 0, 0)]
    for (row, stride, *cell), box, scores in zip(cells, CENTRES, BY_CLASS, strict=True):
        table[0, row] = [*box[:2] / stride - cell, *np.log(box[2:] / stride), 0.95, *scores / 0.95]
    return [table]


def heads():
    """Each box is in the second head, with an anchor of its own but for the last."""
    tables = [np.zeros((1, 3, 8, HEIGHT // s, WIDTH // s), "f4") for s in (8, 16, 32)]
    for i, (box, scores) in enumerate(zip(CENTRES, BY_CLASS, strict=True)):
        (x, y), anchor = (box[:2] // 16).astype(int), [(36, 75), (76, 55), (72, 146)][i % 3]
        offsets = (box[:2] / 16 - [x, y] + 0.5) / 2
        tables[1][0, i % 3, :, y, x] = [*offsets, *np.sqrt(box[2:] / anchor) / 2, 1, *scores]
    return [table.reshape(1, 24, *table.shape[3:]) for table in tables]


SSD = [ROWS[None, 1:, 2:], CLASSES[None, 1:], SCORES[None, 1:], np.array([3], "f4")]
LOGITS = np.log(np.column_stack([1 - SCORES, BY_CLASS]) + 1e-9)
FORMS = {
    "ssd": SSD,
    "ssd from TensorFlow 2": [SSD[i] for i in (2, 0, 3, 1)],
    "yologeneric": [yolo().transpose(0, 2, 1)],
    "yologeneric by cell, in fractions": [yolo(SIZE)],
    "yologeneric with three heads": heads(),
    "yolox": yolox(),
    "yolonas": [np.pad(BOXES[1:], [(0, 0), (1, 0)])],
    "dfine": [CLASSES[None].astype("i8"), CORNERS[None], SCORES[None]],
    "rfdetr": [(CENTRES / SIZE)[None], LOGITS[None]],
}


def detector(outputs, **inputs):
    """A model whose outputs are constants."""
    nodes = [node("Identity", f"w{i}", f"y{i}") for i in range(len(outputs))]
    ports = {f"y{i}": (x.dtype.name, x.shape) for i, x in enumerate(outputs)}
    weights = {f"w{i}": x for i, x in enumerate(outputs)}
    return model(nodes, {"x": ("float32", FRAME.shape), **inputs}, ports, **weights)


class Camera:
    def __init__(self, endpoint):
        self.socket = zmq.Context.instance().socket(zmq.REQ)
        self.socket.rcvtimeo, self.socket.linger = 60_000, 0
        self.socket.connect(endpoint)

    def send(self, header, *parts):
        self.socket.send_multipart([json.dumps(header).encode(), *parts])

    def ask(self, header, *parts):
        self.send(header, *parts)
        return self.socket.recv()

    def upload(self, content, name="model.onnx"):
        asked = json.loads(self.ask({"model_request": True, "model_name": name}))
        assert not asked["model_available"]
        return json.loads(self.ask({"model_data": True, "model_name": name}, content))

    def detect(self, kind="ssd", frame=FRAME):
        """The rows, or the error."""
        header = {"shape": frame.shape, "dtype": frame.dtype.name, "model_type": kind}
        reply = self.ask(header, frame.tobytes())
        if len(reply) == WANTED.nbytes:
            return np.frombuffer(reply, "f4").reshape(20, 6)
        return json.loads(reply)["error"]


@pytest.fixture
def bridge(site, ctl):
    shutil.copy(ctl.build / "bin/tensord-frigate", site.folder)
    endpoint, log, cameras = f"ipc://{site.folder}/frigate", site.folder / "frigate.log", []

    def start(*flags, target=ctl.environment["TENSORD_TARGET"]):
        with log.open("w") as file:
            command = ["tensord-frigate", "--endpoint", endpoint, "--target", target, *flags]
            process = site.start(*command, stdout=file)
        site.eventually(lambda: "serving" in log.read_text())
        return process

    def camera(content=None):
        cameras.append(Camera(endpoint))
        assert content is None or cameras[-1].upload(content)["model_loaded"]
        return cameras[-1]

    start.camera, start.log = camera, log.read_text
    yield start
    for each in cameras:
        each.socket.close()


@pytest.mark.parametrize("form", FORMS)
def test_each_model_type(bridge, form):
    bridge()
    sizes = {"orig_target_sizes": ("int64", [1, 2])} if form == "dfine" else {}
    camera = bridge.camera(detector(FORMS[form], **sizes))
    np.testing.assert_allclose(camera.detect(form.split()[0]), WANTED, atol=1e-5)


def test_the_frame_and_its_size_reach_the_model(bridge):
    bridge()
    nodes = [
        node("ReduceMax", "x", "scores", axes=[2, 3], keepdims=0),
        node("Concat", "size size", "twice", axis=1),
        node("Cast", "twice", "scale", to=1),
        node("Mul", "fractions scale", "boxes"),
        node("Identity", "classes", "labels"),
    ]
    inputs = {"x": ("float32", [1, 3, None, None]), "size": ("int64", [1, 2])}
    outputs = {"labels": ("int64", [1, 3]), "boxes": ("float32", [1, 3, 4])}
    outputs["scores"] = ("float32", [1, 3])
    weights = {"fractions": (CORNERS / SIZE)[None, :3], "classes": CLASSES[None, :3].astype("i8")}
    camera = bridge.camera(model(nodes, inputs, outputs, **weights))
    for frame in FRAME.copy(), np.zeros((1, 3, 40, 24), "f4"):
        frame[0, :, -1, -1] = SCORES[:3]
        np.testing.assert_allclose(camera.detect("dfine", frame), WANTED, atol=1e-6)


def test_files_of_one_name_stay_apart(bridge):
    bridge()
    first = bridge.camera(detector(SSD))
    second = bridge.camera(detector([SSD[0], SSD[1] + 5, *SSD[2:]]))
    assert [camera.detect()[0, 0] for camera in (first, second, first)] == [1, 6, 1]


def test_a_mistake_gets_its_cause_and_is_logged_as_text(bridge, site):
    bridge()
    camera = bridge.camera()
    assert "not an ONNX" in camera.upload(b"hello", "a\x1b[2J\nb")["error"]
    site.eventually(lambda: "a\\x1b[2J\\x0ab" in bridge.log())
    assert camera.upload(detector(SSD))["model_loaded"]
    assert "input_dtype" in camera.detect(frame=FRAME.astype("u1"))
    assert "not those of the model_type 'yolox'" in camera.detect("yolox")
    assert "unknown" in camera.detect("yolo")
    assert b"but has 3 bytes" in camera.ask({"shape": [1, 2], "dtype": "uint8"}, b"abc")
    np.testing.assert_allclose(camera.detect(), WANTED, atol=1e-6)


def test_any_header_and_any_outputs_get_an_answer(bridge):
    bridge()
    camera, chance = bridge.camera(detector(SSD)), random.Random(0)
    values = [None, -1, 2**70, 1.5, "float32", [], [0], [-1], [2**62] * 4, [1] * 99, [[1]], {}]
    for _ in range(300):
        header = {key: chance.choice(values) for key in ("shape", "dtype", "model_type")}
        parts = [b"\0" * 4] * chance.randrange(3)
        assert b"error" in camera.ask(chance.choice([header, header, *values]), *parts)
    for seed in range(60):
        shapes = [[chance.choice([0, 1, 1, 4, 7, 18, 126]) for _ in range(3)] for _ in range(4)]
        shapes = [[1, *shape][: chance.randrange(5)] for shape in shapes[: chance.randrange(1, 5)]]
        draw = np.random.default_rng(seed).choice
        outputs = [np.array(draw([0, 0.9, -3, np.nan, np.inf], shape), "f4") for shape in shapes]
        assert camera.upload(detector(outputs))["model_loaded"]
        for kind in {form.split()[0] for form in FORMS}:
            rows = camera.detect(kind)
            assert "not those" in rows if isinstance(rows, str) else np.isfinite(rows).all()


@pytest.mark.parametrize("restarts", [True, False], ids=["restart", "failed upload"])
def test_with_no_model_a_frame_gets_no_reply_so_that_frigate_uploads_again(bridge, site, restarts):
    process = bridge()
    camera = bridge.camera(detector(SSD))
    if restarts:
        process.kill()
        process.wait()
        bridge()
        camera.socket.poll(300)  # It notices that the connection has gone.
    else:
        assert not camera.upload(b"")["model_loaded"]
    camera.send({"shape": FRAME.shape, "dtype": "float32", "model_type": "ssd"}, FRAME.tobytes())
    site.eventually(lambda: "before a model" in bridge.log())
    assert not camera.socket.poll(100)


def test_a_late_answer_is_counted_and_a_daemon_may_restart(bridge, site):
    daemon = site.daemon()
    bridge("--request-timeout-ms=1", target=f"unix:{site.socket}")
    camera = bridge.camera(detector(SSD))
    daemon.kill()
    daemon.wait()
    camera.send({"shape": FRAME.shape, "dtype": "float32", "model_type": "ssd"}, FRAME.tobytes())
    site.daemon()
    np.testing.assert_allclose(np.frombuffer(camera.socket.recv(), "f4"), WANTED.flat, atol=1e-6)
    site.eventually(lambda: "1 frames, 1 late" in bridge.log())


def test_connections_are_bounded_and_closed_ones_make_room(bridge, site):
    bridge("--max-connections=2")
    first, _ = bridge.camera(detector(SSD)), bridge.camera(detector(SSD))
    third = bridge.camera()
    assert b"--max-connections" in third.ask({"model_request": True})
    first.socket.close()
    site.eventually(lambda: b"error" not in third.ask({"model_request": True}))


def test_the_endpoint_is_not_open_to_all_and_replaces_no_file(bridge, site):
    assert "--insecure-listen" in site.run(
        "tensord-frigate", "--endpoint=tcp://127.0.0.1:*", code=2
    )
    assert "not a socket" in site.run("tensord-frigate", "--endpoint=ipc://x.npy", code=2)
    bridge()
    assert (site.folder / "frigate").stat().st_mode & 0o777 == 0o770
