"""tensorctl finds a detector's boxes, and says whether a model will run and where its time goes."""

import json

import numpy as np
import pytest
import small_models
from PIL import Image
from small_models import message, model, node
from waiting import eventually

# In an input of 64 x 64: left, top, right, bottom, score and class. The second is suppressed.
FOUND = np.array([[8, 20, 24, 36, 0.9, 1], [9, 20, 25, 36, 0.8, 1], [32, 16, 64, 48, 0.6, 2]], "f4")
KEPT = FOUND[[0, 2]]
CELLS = 64 + 16 + 4


@pytest.fixture(autouse=True)
def photo(ctl):
    Image.new("RGB", (256, 128), (40, 40, 40)).save(ctl.folder / "photo.png")


def detector(ctl, outputs, sides=(64, 64), **metadata):
    """A model whose outputs are constants."""
    nodes = [node("Identity", f"w{i}", f"y{i}") for i in range(len(outputs))]
    ports = {f"y{i}": (x.dtype.name, x.shape) for i, x in enumerate(outputs)}
    content = model(
        nodes,
        {"x": ("float32", [1, 3, *sides])},
        ports,
        **{f"w{i}": x for i, x in enumerate(outputs)},
    )
    content += message(*((14, message((1, key), (2, value))) for key, value in metadata.items()))
    (ctl.folder / "m.onnx").write_bytes(content)
    return "m.onnx"


def grid(rows, objectness):
    table = np.zeros((rows, 4 + objectness + 3), "f4")
    for row, (*box, score, kind) in zip(table, FOUND, strict=False):
        row[:4] = [*np.add(box[:2], box[2:]) / 2, *np.subtract(box[2:], box[:2])]
        row[4], row[4 + objectness + int(kind)] = objectness, score
    return table[None]


def by_class():
    return (np.eye(3, dtype="f4")[FOUND[:, 5].astype(int)] * FOUND[:, 4:5])[None]


TENSORFLOW = [
    KEPT[None][..., [1, 0, 3, 2]] / 64,
    KEPT[None, :, 5],
    KEPT[None, :, 4],
    np.array([2], "f4"),
]
FORMS = {
    "YOLOv8": [grid(CELLS, 0).transpose(0, 2, 1)],
    "YOLOv8 in fractions": [
        (grid(CELLS, 0) / np.array([64] * 4 + [1] * 3, "f4")).transpose(0, 2, 1)
    ],
    "YOLOv8 transposed": [grid(CELLS, 0)],
    "YOLOv6": [np.insert(grid(CELLS, 0), 4, 1, axis=2)],
    "YOLOv5": [grid(3 * CELLS, 1)],
    "YOLOv10": [np.pad(KEPT, [(0, 5), (0, 0)])[None]],
    "YOLOv7": [np.pad(KEPT, [(0, 0), (1, 0)])[:, [0, 1, 2, 3, 4, 6, 5]]],
    "SSD from TensorFlow 1": TENSORFLOW,
    "SSD from TensorFlow 2": [TENSORFLOW[i] for i in (2, 0, 3, 1)],
    "SSD from torchvision": [KEPT[:, :4], KEPT[:, 4], KEPT[:, 5].astype("i8")],
    "SSD with no suppression": [by_class(), FOUND[None, :, :4] / 64],
}


def boxes(ctl, *arguments):
    found = json.loads(ctl("run", *arguments, "photo.png", "--json"))["boxes"]
    return [[*each["box"], round(each["score"], 3), each["index"]] for each in found]


@pytest.mark.parametrize("form", FORMS)
def test_boxes_are_in_the_pixels_of_the_photo(ctl, form):
    assert boxes(ctl, detector(ctl, FORMS[form])) == [
        [32, 40, 96, 72, 0.9, 1],
        [128, 32, 256, 96, 0.6, 2],
    ]


@pytest.mark.parametrize("count", [0, 1])
@pytest.mark.parametrize("form", ["YOLOv10", "YOLOv7", "SSD from torchvision"])
def test_a_model_may_find_one_box_or_none(ctl, form, count):
    outputs = [x[:, :count] if x.ndim == 3 else x[:count] for x in FORMS[form]]
    assert boxes(ctl, detector(ctl, outputs)) == [[32, 40, 96, 72, 0.9, 1]][:count]


def test_flags_choose_the_boxes_and_the_fit(ctl):
    name = detector(ctl, FORMS["YOLOv8"])
    assert boxes(ctl, name, "--threshold=0.7", "--fit=crop") == [[80, 40, 112, 72, 0.9, 1]]
    assert len(boxes(ctl, name, "--top=1")) == 1 and not boxes(ctl, name, "--threshold=1")


def test_size_fit_and_names_come_from_the_file(ctl):
    names = "{0: 'ant', 1: 'bee\\x1b[2J', 2: 'wasp'}"
    name = detector(ctl, FORMS["YOLOv8"], ("h", "w"), imgsz="[64, 64]", task="detect", names=names)
    first, second = ctl("run", name, "photo.png", "-o", "drawn.png").splitlines()
    assert first.split()[:6] == ["90.00%", "1", "32", "16", "96", "80"] and "\x1b" not in first
    assert second.split() == ["60.00%", "2", "128", "0", "256", "128", "wasp"]
    changed = (np.array(Image.open(ctl.folder / "drawn.png")) != 40).any(2)
    assert changed[16, 32:96].all() and changed[16:80, 95].all() and changed[:, 128].all()
    assert not changed[18:78, 34:94].any() and not changed[:, :32].any()


def test_a_list_that_starts_with_a_background_names_an_ssds_classes(ctl):
    (ctl.folder / "labels.txt").write_text("???\nant\nbee\nwasp\nfly\n")
    text = ctl("run", detector(ctl, TENSORFLOW), "photo.png", "--labels=labels.txt")
    assert [line.split()[-1] for line in text.splitlines()] == ["bee", "wasp"]


@pytest.fixture
def colours(ctl):
    (ctl.folder / "colours.onnx").write_bytes(small_models.colour_classifier())
    return "colours.onnx"


def test_check_gives_ports_and_memory(ctl, colours):
    text = ctl("check", colours)
    assert "will run" in text and "image: f32[batch,3,6,8]" in text and "of weights" in text
    sizes = [
        json.loads(ctl("check", colours, "--json", f"--shape=image={n},3,6,8")) for n in (1, 4096)
    ]
    assert sizes[0]["runs"] and sizes[0]["weight_bytes"] >= 48
    assert sizes[1]["run_bytes"] >= 4096 * 12 > sizes[0]["run_bytes"]
    assert "not an input" in ctl("check", colours, "--shape=x=1", code=1)


def test_check_lists_all_that_is_missing(ctl):
    nodes = [node("Det", "x", "a"), node("Unique", "a", "b"), node("Det", "b", "y")]
    (ctl.folder / "m.onnx").write_bytes(
        model(nodes, {"x": ("float32", [2, 2])}, {"y": ("float32", [])})
    )
    process = ctl.start("check", "m.onnx")
    heading, first, second = process.communicate()[0].splitlines()
    assert process.returncode == 1 and "will not run" in heading
    assert "'Det', at nodes 'a', 'y' (export" in first and "'Unique', at node 'b'" in second


def test_bench_makes_inputs_that_the_model_takes(ctl):
    # Of the lengths that it tries, the first is too short.
    ports = {"x": ("float32", ["batch", "samples"])}, {"y": ("float32", [None, 2])}
    (ctl.folder / "m.onnx").write_bytes(
        model([node("MatMul", "x w", "y")], *ports, w=np.ones((512, 2), "f4"))
    )
    process = ctl.start("bench", "m.onnx", "--seconds=0.02", "--json")
    out, err = process.communicate()
    assert json.loads(out)["runs"] > 0 and "x: f32[1,512]" in err


def test_a_given_shape_decides_extents_of_the_same_name(ctl):
    inputs = {name: ("float32", ["batch", "tokens"]) for name in "ab"}
    (ctl.folder / "m.onnx").write_bytes(
        model([node("Add", "a b", "y")], inputs, {"y": inputs["a"]})
    )
    assert "b: f32[2,7]" in ctl("check", "m.onnx", "--shape=a=2,7")


def test_a_profile_names_each_layer_and_its_kernel(ctl, colours):
    flags = ("bench", colours, "--profile", "--seconds=0.02")
    layers = json.loads(ctl(*flags, "--json", "-o", "trace.json"))["layers"]
    assert [layer["name"] for layer in layers] == ["GlobalAveragePool 'means'", "MatMul 'scores'"]
    assert "matmul_f32" in layers[1]["kernel"] and all(layer["us"] > 0 for layer in layers)
    events = json.loads((ctl.folder / "trace.json").read_text())["traceEvents"]
    assert any(e["name"] == "MatMul 'scores'" and e["args"]["op"] == "matmul" for e in events)
    assert "MatMul 'scores'" in ctl(*flags)


def test_top_and_trace_show_a_model_by_its_name(ctl, colours):
    def traced():
        ctl("trace", "--seconds=0.1", "-o", "trace.json")
        events = json.loads((ctl.folder / "trace.json").read_text())["traceEvents"]
        return [event for event in events if event["name"] == "colours"]

    busy = ctl.start("bench", colours, "--seconds=600")
    try:
        assert eventually(traced)[0]["args"]["weight_bytes"] >= 48
        assert " colours\n" in ctl("top", "--interval=0.01")
    finally:
        busy.kill()
        busy.communicate()
