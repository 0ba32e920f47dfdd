"""How tensorctl saves an output as a PNG."""

import numpy as np
import pytest
from PIL import Image
from small_models import model, node

RANDOM = np.random.default_rng(0)
RGB = RANDOM.integers(0, 256, (6, 7, 3), "u1")
RGB[0, :2] = [[0] * 3, [255] * 3]
GREY, PLANES = RGB[..., 0], RGB.transpose(2, 0, 1)[None]
SCORES = RANDOM.standard_normal((1, 21, 6, 7), "f4")


@pytest.mark.parametrize(
    ("x", "flags", "mode", "wanted"),
    [
        (RGB, [], "RGB", RGB),
        (PLANES, [], "RGB", RGB),
        (GREY, [], "L", GREY),
        (RGB[..., [0, 1, 2, 0]], [], "RGBA", RGB[..., [0, 1, 2, 0]]),
        (GREY.astype("u2") * 250, [], "I", GREY.astype("u2") * 250),
        (GREY > 99, [], "L", (GREY > 99) * 255),
        (GREY[None].astype("i8"), [], "P", GREY),
        (GREY[None, :, :2].astype("i4"), [], "P", GREY[:, :2]),
        (GREY.astype("i4") * 9, [], "I", GREY.astype("i4") * 9),
        (GREY, ["--mask"], "P", GREY),
        ((PLANES / 255).astype("f4"), [], "RGB", RGB),
        (PLANES.astype("f2"), [], "RGB", RGB),
        (RGB[None] / 127.5 - 1, [], "RGB", RGB),
        (GREY[None, None] / 25 + 2, [], "L", GREY),
        (np.array([[-0.1, 1.1, np.nan, np.inf, 0.2]]), [], "L", [[0, 255, 0, 255, 51]]),
        (SCORES, [], "P", SCORES[0].argmax(0)),
        (SCORES[:, :2], [], "P", SCORES[0, :2].argmax(0)),
        (SCORES[:, :3], ["--mask"], "P", SCORES[0, :3].argmax(0)),
        (SCORES[:, :1], ["--mask"], "P", SCORES[0, 0] > 0),
        (GREY / 255, ["--mask"], "P", GREY > 127),
    ],
)
def test_what_each_output_looks_like(ctl, x, flags, mode, wanted):
    np.save(ctl.folder / "x.npy", x)
    ctl("run", "copy", "x.npy", "-o", "y.PNG", *flags)
    picture = Image.open(ctl.folder / "y.PNG")
    assert picture.mode.split(";")[0] == mode
    np.testing.assert_array_equal(np.asarray(picture), wanted)
    if mode == "P":
        assert len(picture.convert("RGB").getcolors()) == len(np.unique(wanted))


@pytest.mark.parametrize(
    ("shape", "order", "arguments"),
    [
        ([1, 6, 7, 3], [0, 3, 1, 2], ["x.png"]),
        ([1, 6, 7, 3], [0, 3, 1, 2], ["x.npy"]),
        (["n", "h", "w", 3], [0, 3, 1, 2], ["x.png"]),
        (["n", "h", "w", 3], [0, 3, 1, 2], ["wide.png", "--size=7x6", "--fit=crop"]),
        ([1, 6, 7, 3], [0, 3, 1, 2], ["wide.png", "--fit=crop"]),
        ([1, 3, 6, 7], [0, 2, 3, 1], ["x.png"]),
    ],
)
def test_an_output_in_another_layout_than_the_input(ctl, shape, order, arguments):
    np.save(ctl.folder / "x.npy", RGB[None].astype("f4"))
    Image.fromarray(RGB).save(ctl.folder / "x.png")
    Image.fromarray(np.tile(RGB, (1, 3, 1))).save(ctl.folder / "wide.png")
    nodes = [
        node("Transpose", "x", "turned", perm=order),
        node("Concat", "turned " * 7, "y", axis=1 if shape[3] == 3 else 3),
    ]
    ports = {"x": ("float32", shape)}, {"y": ("float32", [None] * 4)}
    (ctl.folder / "m.onnx").write_bytes(model(nodes, *ports))
    ctl("run", "m.onnx", *arguments, "-o", "y.png")
    np.testing.assert_array_equal(np.asarray(Image.open(ctl.folder / "y.png")), RGB.argmax(2))


@pytest.mark.parametrize(
    ("x", "name", "says"),
    [
        (np.ones(5, "f4"), "y.png", "f32[5] makes no picture"),
        (np.ones((2, 3, 6, 7), "f4"), "y.png", "one image"),
        (np.ones((0, 7), "u1"), "y.png", "one image"),
        (np.ones((6, 7), "c8"), "y.png", "real numbers"),
        (np.ones((5, 6, 7), "u1"), "y.png", "5 channels"),
        (RGB.astype("i4"), "y.png", "3 channels"),
        (np.full((6, 7), -1), "y.png", "it holds -1"),
        (np.ones((1, 1_000_001), "u1"), "y.png", "at most 1000000 pixels"),
        (RGB, "y.jpg", "not as JPEG"),
    ],
)
def test_what_makes_no_picture_is_refused(ctl, x, name, says):
    np.save(ctl.folder / "x.npy", x)
    assert says in ctl("run", "copy", "x.npy", "-o", name, code=1)
    assert [path.name for path in ctl.folder.iterdir()] == ["x.npy"]
