"""tensorctl with ONNX models, photos and labels."""

import json

import numpy as np
import pytest
import small_models
from PIL import Image
from small_models import identity, model, node

COLOUR = (51, 204, 102)
RGB = np.random.default_rng(0).integers(0, 256, (6, 8, 3), "u1")
PLANES = RGB.transpose(2, 0, 1)[None]
NAMES = ["red", "green, or vert", "bleu clair", "2 tone café"]


@pytest.fixture(autouse=True)
def files(ctl):
    (ctl.folder / "colours.onnx").write_bytes(small_models.colour_classifier())
    Image.new("RGB", (64, 48), COLOUR).save(ctl.folder / "photo.jpg", quality=100)
    Image.fromarray(RGB).save(ctl.folder / "noise.png")
    np.save(ctl.folder / "x.npy", (PLANES / 255).astype("f4"))


def write(ctl, content, name="m.onnx"):
    (ctl.folder / name).write_bytes(content)
    return name


def classes(ctl, *arguments):
    return json.loads(ctl("run", *arguments, "--json"))["classes"]


def test_a_photo_gives_its_top_classes(ctl):
    labels = write(ctl, "\n".join(NAMES).encode(), "labels.txt")
    lines = ctl("run", "colours.onnx", "photo.jpg", "--labels", labels, "--top=3").splitlines()
    assert [line.split(maxsplit=2)[1:] for line in lines] == [[str(i), NAMES[i]] for i in (1, 2, 0)]
    assert float(lines[0].split("%")[0]) == pytest.approx(100 / np.exp([0, -4, -6, -8]).sum(), 0.01)
    best = classes(ctl, "colours.onnx", "photo.jpg", "--mean=0,0.9,0", "-o", "scores.npy")
    assert [c["index"] for c in best] == [2, 0, 3, 1]
    assert best[0]["score"] == pytest.approx(np.load(ctl.folder / "scores.npy").max())


def test_probabilities_are_left_as_they_are(ctl):
    np.save(ctl.folder / "p.npy", np.array([0.25, 0.5, 0.5], "f4"))
    best = classes(ctl, write(ctl, identity("float32", [3])), "p.npy")
    assert [(c["index"], c["probability"]) for c in best] == [(1, 0.5), (2, 0.5), (0, 0.25)]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + "\r\n".join(NAMES) + "\r\n\r\n",
        "\r".join(f" {name}\t" for name in NAMES),
        "".join(f"n0144076{i} {name}\n" for i, name in enumerate(NAMES)),
        "".join(f"{i}: {name}\n" for i, name in enumerate(NAMES)),
        "".join(f"{i + 1}\t{name}\n" for i, name in enumerate(NAMES)),
        "\n".join(["__background__", *NAMES]),
        json.dumps(NAMES, indent=2, ensure_ascii=False),
        json.dumps(dict(enumerate(NAMES)), indent=2, ensure_ascii=False),
        "{" + ",\n ".join(f"{i}: {name!r}" for i, name in enumerate(NAMES)) + "}",
        json.dumps(NAMES, ensure_ascii=False),
        json.dumps(dict(enumerate(NAMES)), separators=(",", ":"), ensure_ascii=False),
        str(dict(enumerate(NAMES))),
        "[{!r} , {!r},\n {!r}, {!r},]".format(*NAMES),
        ascii(NAMES),
        json.dumps(NAMES),
        json.dumps(dict(reversed([*enumerate(NAMES)]))),
        json.dumps(dict(enumerate(NAMES, 1))),
        json.dumps({name: i for i, name in enumerate(NAMES)}),
        json.dumps({i: [f"n0144076{i}", name] for i, name in enumerate(NAMES)}),
        json.dumps({"model_type": "vit", "id2label": dict(enumerate(NAMES))}),
        json.dumps([{"id": i, "name": NAMES[i]} for i in (3, 1, 0, 2)]),
        "".join(f"{i} {NAMES[i]}\n\n" for i in (3, 1, 0, 2)),
        "".join(f"{i + 1:02}. {name}\n" for i, name in enumerate(NAMES)),
        "id,name\n" + "".join(f'{i},"{name}"\n' for i, name in enumerate(NAMES)),
    ],
)
def test_labels_as_people_save_them(ctl, text):
    best = classes(ctl, "colours.onnx", "photo.jpg", "--labels", write(ctl, text.encode(), "l"))
    assert {c["index"]: c["label"] for c in best} == dict(enumerate(NAMES))


def labels_of(ctl, content):
    best = classes(ctl, "colours.onnx", "photo.jpg", "--labels", write(ctl, content, "l"))
    return [c["label"] for c in sorted(best, key=lambda c: c["index"])]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("text", ["\r\n".join(NAMES), json.dumps(NAMES, ensure_ascii=False)])
def test_labels_after_a_byte_order_mark(ctl, encoding, text):
    assert labels_of(ctl, f"\ufeff{text}".encode(encoding)) == NAMES


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("0 ant\n1 bee\n3 cat", ["ant", "bee", "", "cat"]),
        ("1 ant\n2 bee\n3 cat", ["", "ant", "bee", "cat"]),
        ("1 ant\n2 bee\n4 cat", ["ant", "bee", "", "cat"]),
        ("Nr;Klasse\n0;ant\n1;bee\n3;cat", ["ant", "bee", "", "cat"]),
        ("id,name\n1,ant\n2,bee\n3,cat", ["", "ant", "bee", "cat"]),
        ("names:\n  3: cat\n  0: ant", ["ant", "", "", "cat"]),
        ('name,id\nbee,1\n"ant, red",0\ncat,3', ["ant, red", "bee", "", "cat"]),
        ("fist\n1 up\n2 up\n3 up", ["fist", "1 up", "2 up", "3 up"]),
        ("class 1\nclass 0\nclass 2\nclass 3", ["class 1", "class 0", "class 2", "class 3"]),
        ('{"2": "cat", "0": "ant"}', ["ant", "", "cat", ""]),
        ('{"10": 0, "2": 1, "3": 2, "4": 3}', ["10", "2", "3", "4"]),
        ("30 km/h\n50 km/h\n2 lanes\n80 km/h", ["30 km/h", "50 km/h", "2 lanes", "80 km/h"]),
        ("3\n2\n1\n0", ["3", "2", "1", "0"]),
        ("[PAD]\na\nb\n[UNK]", ["[PAD]", "a", "b", "[UNK]"]),
        (r"""["a', 'b", 'c", "d', "e\", f", 'g\'s']""", ["a', 'b", 'c", "d', 'e", f', "g's"]),
        (r'["\ud83d\udc1d", "a\/b", "c\\d", null]', ["\U0001f41d", "a/b", "c\\d", ""]),
    ],
)
def test_labels_go_by_their_numbers_and_escapes(ctl, text, wanted):
    assert labels_of(ctl, text.encode()) == wanted


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("0 a\n1 b\n1 c\n3 d", "class 1 twice"),
        ('{"0": "a", "1": "b", "1": "c", "3": "d"}', "'1' twice"),
        ("0 a\n1 b\n2 c\n7 d", "class 7; the model has 4"),
        ('{"0": "a", "1": "b"}', "2 labels and 4 classes"),
        ('{"0": "a", "-1": "b"}', "'-1' has no class's number"),
        ('["a",\n"b" "c", "d"]', "line 2"),
        ("a\0\n\0b\0", "not text"),
        pytest.param("[" * 100_000 + "]" * 100_000, "must be a string", id="deep"),
    ],
)
def test_labels_that_do_not_fit_are_refused(ctl, text, says):
    labels = write(ctl, text.encode(), "l")
    assert says in ctl.refusal("colours.onnx", "photo.jpg", "--labels", labels)


def test_labels_cannot_steer_a_terminal(ctl):
    labels = write(ctl, b'a\n\x1b[2J"\xff\n\nd', "labels.txt")
    assert '\\x1b[2J"\\xff' in ctl("run", "colours.onnx", "photo.jpg", "--labels", labels)
    assert classes(ctl, "colours.onnx", "photo.jpg", "--labels", labels)[1]["label"] == ""


@pytest.mark.parametrize(
    ("dtype", "shape", "flags", "wanted"),
    [
        ("float32", [1, 3, 6, 8], [], PLANES / 255),
        ("float32", ["n", 3, "h", "w"], ["--order=bgr"], PLANES[:, ::-1] / 255),
        ("float32", ["n", 6, 8, 3], ["--mean=.5", "--deviation=.5"], RGB[None] / 127.5 - 1),
        ("float32", [1, 6, 8, 3], ["--mean=104,117,123"], RGB[None] - np.array([104, 117, 123])),
        ("float16", [3, 6, 8], [], PLANES[0] / 255),
        ("uint8", [1, None, None, 3], [], RGB[None]),
        ("float32", [1, 3, None, None], ["--size=6", "--fit=crop"], PLANES[..., 1:7] / 255),
        ("float32", [1, 3, None, None], ["--size=4x6", "--fit=crop"], PLANES[..., 2:6] / 255),
    ],
)
def test_a_picture_is_fitted_to_the_input(ctl, dtype, shape, flags, wanted):
    got = ctl.run(write(ctl, identity(dtype, shape)), "noise.png", *flags)
    assert (got.dtype, got.shape) == (dtype, wanted.shape)
    np.testing.assert_allclose(got, wanted, atol=1e-3)


@pytest.mark.parametrize(
    ("flags", "white"),
    [
        ("--mean=127.5 --deviation=127.5", 1),
        ("--mean=0.5 --deviation=0.25", 2),
        ("--mean=104", 151),
        ("--deviation=255", 1),
        ("--mean=0.5 --deviation=2 --units=fractions", 0.25),
        ("--mean=1 --units=levels", 254),
        ("--deviation=2", None),
        ("--mean=127.5 --deviation=0.5", None),
        ("--mean=0.5,117,123", None),
    ],
)
def test_one_rule_for_mean_and_deviation(ctl, flags, white):
    Image.new("RGB", (8, 6), "white").save(ctl.folder / "white.png")
    # In the second model the step is fused with preprocess.
    ports = {"x": ("float32", [1, 3, 6, 8])}, {"y": ("float32", [1, 3, 6, 8])}
    times_one = model([node("Mul", "x one", "y")], *ports, one=np.ones((), "f4"))
    same = write(ctl, identity("float32", [1, 3, 6, 8]))
    for work in ("preprocess", same, write(ctl, times_one, "fused.onnx")):
        if white is None:
            assert "set units" in ctl.refusal(work, "white.png", *flags.split())
        else:
            np.testing.assert_allclose(ctl.run(work, "white.png", *flags.split()), white, 1e-5)


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("mode", ["L", "LA", "RGB", "RGBA", "P", "I;16"])
def test_any_kind_of_png(ctl, mode, channels):
    grey = np.full((5, 5), 102 * 257, "u2") if mode == "I;16" else np.full((5, 5), 102, "u1")
    picture = Image.fromarray(grey)
    (picture if mode == "I;16" else picture.convert(mode)).save(ctl.folder / "a.png")
    got = ctl.run(write(ctl, identity("float32", [1, channels, 7, 7])), "a.png")
    np.testing.assert_allclose(got, np.full((1, channels, 7, 7), 0.4), atol=1e-3)


def test_masks_follow_the_models_layout(ctl):
    ports = {"x": ("float32", [1, 6, 8, 3])}, {"y": ("float32", [1, 6, 8, 6])}
    twice = write(ctl, model([node("Concat", "x x", "y", axis=3)], *ports))
    ctl("run", twice, "noise.png", "-o", "mask.png")
    np.testing.assert_array_equal(np.asarray(Image.open(ctl.folder / "mask.png")), RGB.argmax(2))


def test_an_output_is_cut_to_its_count(ctl):
    np.save(ctl.folder / "boxes.npy", np.array([[[0, 0, 1, 1], [0, 0, 1, 1.1]]], "f4"))
    np.save(ctl.folder / "scores.npy", np.array([[[0.5, 0.9]]], "f4"))
    arguments = write(ctl, small_models.suppressor()), "boxes.npy", "scores.npy"
    assert ctl.run(*arguments).tolist() == [[0, 0, 1]]
    ctl("bench", *arguments, "--seconds=0.01")


@pytest.mark.parametrize(
    "command", [["run", "-o", "y.npy"], ["bench", "--clients=2", "--seconds=.01"]]
)
def test_notes_go_to_standard_error_once(ctl, command):
    np.save(ctl.folder / "x.npy", np.ones(2, "f4"))
    name = write(ctl, small_models.of_a_later_opset())
    out, err = ctl.start(*command, name, "x.npy", "--json").communicate(timeout=120)
    assert json.loads(out) and err.count("note:") == 1 and "opset 99" in err


def test_precision_is_chosen_with_the_file(ctl):
    wanted = ctl.run("colours.onnx", "x.npy")
    np.testing.assert_allclose(ctl.run("colours.onnx", "x.npy", "--precision=f16"), wanted, 1e-2)
    ctl("load", "half", "colours.onnx", "--precision=f16")
    np.testing.assert_allclose(ctl.run("half", "x.npy"), wanted, 1e-2)
    assert "with which it was loaded" in ctl.refusal("half", "x.npy", "--precision=f32")
    ctl("unload", "half")


def test_a_model_is_published_run_by_name_and_withdrawn(ctl):
    wanted = ctl.run("colours.onnx", "x.npy")
    np.testing.assert_allclose(wanted[0, :3], RGB.mean((0, 1)) * 10 / 255, 1e-5)
    assert "image: f32[batch,3,6,8]" in ctl("load", "by-colour", "colours.onnx")
    ctl("load", "sum", "colours.onnx")
    (ctl.folder / "colours.onnx").unlink()
    for name in (["by-colour"], ["model:sum"], ["by-colour", "--target", ctl.address]):
        np.testing.assert_array_equal(ctl.run(*name, "x.npy"), wanted)
        assert classes(ctl, *name, "photo.jpg")[0]["index"] == 1
    assert ctl.run("sum", "x.npy").shape == ()
    bench = ctl("bench", "by-colour", "photo.jpg", "--clients=2", "--seconds=0.05", "--json")
    assert json.loads(bench)["runs_per_s"] > 0
    ctl("unload", "sum")
    (listed,) = json.loads(ctl("models", "--json", "--target", ctl.address))["models"]
    assert listed["outputs"] == [{"name": "scores", "dtype": "f32", "shape": ["batch", 4]}]
    assert listed["weight_bytes"] > 0 and ctl("models").startswith("by-colour ")
    ctl("unload", "by-colour")
    assert ctl("models") == "" and "by-colour" in ctl("unload", "by-colour", code=1)
    assert "`tensorctl models`" in ctl.refusal("by-colour", "x.npy")


@pytest.mark.parametrize(
    ("arguments", "code", "says"),
    [
        (["colours.onnx"], 1, "the model takes 1 (image: f32[batch,3,6,8])"),
        (["colours.onnx", "x.npy", "-o", "more.npy"], 1, "has 1 outputs"),
        (["colours.onnx", "x.npy", "--mean=0.5"], 1, "for a PNG or JPEG"),
        (["colours.onnx", "x.npy", "--axis=0"], 2, "--axis"),
        (["colours.onnx", "x.npy", "--precision=f8"], 2, "f32|f16"),
        (["colours.onnx", "photo.jpg", "--size=224"], 1, "takes only 8"),
        (["colours.onnx", "photo.jpg", "--size=0"], 2, "--size"),
        (["colours.onnx", "photo.jpg", "--top=0"], 2, "--top"),
        (["colours.onnx", "photo.jpg", "--fit=fill"], 2, "stretch|letterbox|crop"),
        (["colours.onnx", "photo.jpg", "--mean=0,1"], 1, "mean"),
        (["colours.onnx", "photo.jpg", "--deviation=0"], 1, "deviation"),
        (["colours.onnx", "photo.jpg", "--labels=two"], 1, "2 labels and 4 classes"),
        (["colours.onnx", "photo.jpg", "--mean=.5", "--deviation=58"], 1, "set units"),
        (["colours.onnx", "photo.jpg", "--labels=/dev/null"], 1, "empty"),
        (["same.onnx", "photo.jpg", "--top=1"], 1, "not a score for each class"),
        (["same.onnx", "photo.jpg", "--mean=0.5"], 1, "takes pixels of u8"),
        (["row.onnx", "photo.jpg"], 1, "not an image"),
        (["absent.onnx", "x.npy"], 1, "absent.onnx"),
        (["cut.onnx", "x.npy"], 1, "cut.onnx"),
        (["model.bin", "x.npy"], 1, "must end in .onnx"),
        (["model:absent", "x.npy"], 1, "absent"),
    ],
)
def test_errors_name_the_cause_and_leave_no_file(ctl, arguments, code, says):
    write(ctl, b"a\nb\n", "two")
    write(ctl, identity("uint8", [1, 3, 6, 8]), "same.onnx")
    write(ctl, identity("float32", [1, 784]), "row.onnx")
    write(ctl, small_models.colour_classifier()[:-30], "cut.onnx")
    write(ctl, small_models.colour_classifier(), "model.bin")
    assert says in ctl.refusal(*arguments, code=code)
