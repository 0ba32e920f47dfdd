"""tensorctl against a real daemon, on files that NumPy and Pillow write."""

import json
import random
import signal
import subprocess
import time

import grpc
import numpy as np
import pytest
from PIL import Image, ImageOps, PngImagePlugin

X = np.arange(24).reshape(2, 3, 4) * 7 % 23


def save(ctl, array, name="x.npy"):
    np.save(ctl.folder / name, array)
    return name


def assert_same(got, wanted):
    assert (got.dtype, got.shape) == (wanted.dtype.newbyteorder("="), wanted.shape)
    np.testing.assert_array_equal(got, wanted)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["<f8", ">f4", ">f2", "<i8", ">u2", "i1", ">c8"])
def test_npy_as_numpy_writes_it(ctl, version, order, dtype):
    x = np.array(X * (1 + 2j) if "c" in dtype else X, dtype, order=order)
    with open(ctl.folder / "x.npy", "wb") as file:
        np.lib.format.write_array(file, x, version)
    assert_same(ctl.run("sum", "x.npy", "--axis", 1), x.sum(1))


@pytest.mark.parametrize("x", [np.array(-1.5), np.zeros((3, 0), "f4"), np.ones((1,) * 8, "f2")])
def test_scalars_empty_arrays_and_rank_eight(ctl, x):
    assert_same(ctl.run("floor", save(ctl, x)), np.asarray(np.floor(x)))


def test_bfloat16_is_two_opaque_bytes(ctl):
    x = (np.array([1.5, -2.5], "f4").view("u4") >> 16).astype("u2").view("V2")
    assert ctl.run("floor", save(ctl, x)).view("u2").tolist() == [0x3F80, 0xC040]


@pytest.mark.parametrize(
    ("mode", "name", "options"),
    [
        ("RGB", "a.png", {}),
        ("RGBA", "a.png", {}),
        ("L", "a.png", {}),
        ("LA", "a.png", {}),
        ("P", "a.png", {}),
        ("1", "a.png", {}),
        ("RGB", "a.jpg", {}),
        ("RGB", "a.JPEG", {"progressive": True}),
        ("L", "a.jpg", {}),
    ],
)
def test_images_match_pillow(ctl, mode, name, options):
    noise = np.random.default_rng(0).integers(0, 256, (37, 53, 4), "u1")
    Image.fromarray(noise).convert("RGB" if mode == "P" else mode).convert(mode).save(
        ctl.folder / name, **options
    )
    image = Image.open(ctl.folder / name)
    wanted = np.asarray(image.convert({"P": "RGB", "1": "L"}.get(mode, mode)))
    assert_same(ctl.run("max", name, "--axis=0"), wanted.max(0))


def exif(orientation, endian="<"):
    tags = Image.Exif()
    tags.endian = endian
    tags[0x0112] = orientation
    return tags.tobytes()


@pytest.mark.parametrize("orientation", range(10))
@pytest.mark.parametrize(
    ("mode", "name", "endian"), [("RGB", "a.jpg", ">"), ("L", "a.jpg", "<"), ("RGBA", "a.png", ">")]
)
def test_a_photo_is_turned_upright(ctl, mode, name, endian, orientation):
    noise = np.random.default_rng(0).integers(0, 256, (5, 7, 4), "u1")
    Image.fromarray(noise).convert(mode).save(ctl.folder / name, exif=exif(orientation, endian))
    wanted = np.asarray(ImageOps.exif_transpose(Image.open(ctl.folder / name)))
    assert wanted.shape[0] == (7 if 5 <= orientation <= 8 else 5)
    assert_same(ctl.run("copy", name), wanted)


def test_exif_after_the_pixels_and_damaged_exif(ctl):
    pixels, path = X[0].astype("u1"), ctl.folder / "a.png"
    Image.fromarray(pixels).save(path, exif=exif(6))
    file = path.read_bytes()
    start, data, end = (file.index(name) - 4 for name in (b"eXIf", b"IDAT", b"IEND"))
    path.write_bytes(file[:start] + file[data:end] + file[start:data] + file[end:])
    assert_same(ctl.run("copy", "a.png"), np.rot90(pixels, -1))
    Image.fromarray(pixels).save(path, exif=exif(6)[:18])
    assert_same(ctl.run("copy", "a.png"), pixels)


def test_exif_in_a_text_chunk(ctl):
    pixels, texts, tags = X[0].astype("u1"), PngImagePlugin.PngInfo(), exif(6)
    lines = tags.hex("\n", -9)
    texts.add_text("Raw profile type exif", f"\nexif\n{len(tags):8}\n{lines}\n", zip=True)
    Image.fromarray(pixels).save(ctl.folder / "a.png", pnginfo=texts)
    assert_same(ctl.run("copy", "a.png"), np.rot90(pixels, -1))


@pytest.mark.parametrize("transform", [0, 2], ids=["CMYK", "YCCK"])
def test_a_jpeg_of_inks_is_read_as_rgb(ctl, transform):
    inks, path = np.random.default_rng(0).integers(0, 256, (9, 11, 4), "u1"), ctl.folder / "a.jpg"
    Image.frombytes("CMYK", (11, 9), inks.tobytes()).save(path)
    file = bytearray(path.read_bytes())
    file[file.index(b"Adobe") + 11] = transform
    path.write_bytes(file)
    wanted = np.asarray(Image.open(path).convert("RGB"), int)
    np.testing.assert_allclose(ctl.run("copy", "a.jpg"), wanted, atol=1)


def test_a_npy_file_over_the_quota_is_not_read(site):
    site.daemon("--max-mapped-bytes-per-user=100M")
    np.lib.format.open_memmap(site.folder / "large.npy", "w+", "u1", (1 << 30,))
    command = "ulimit -d 500000; tensorctl run max large.npy -o /dev/null"
    assert "max-mapped-bytes-per-user" in site.run("sh", "-c", command, code=1)


def test_sixteen_bit_png_and_reorg_of_an_image(ctl):
    Image.fromarray(np.array([[1, 40000]], "u2")).save(ctl.folder / "deep.png")
    assert_same(ctl.run("max", "deep.png"), np.array(40000, "u2"))
    Image.new("RGB", (6, 4)).save(ctl.folder / "a.png")
    assert ctl.run("reorg", "a.png", "--stride", 2).shape == (2, 3, 12)


@pytest.mark.parametrize("name", ["a.npy", "a.png", "a.jpg"])
def test_a_truncated_file_is_refused(ctl, name):
    noise = np.random.default_rng(0).integers(0, 256, (64, 64, 3), "u1")
    path = ctl.folder / name
    np.save(path, noise) if name == "a.npy" else Image.fromarray(noise).save(path)
    path.write_bytes(path.read_bytes()[:-500])
    message = ctl.refusal("sum", name)
    assert name in message and "truncated" in message


def test_flag_forms(ctl):
    x = save(ctl, X.astype("i1"))
    assert_same(
        ctl.run("max", x, "--axis", "-1,0", "--keep-dims"),
        X.max((0, 2), keepdims=True).astype("i1"),
    )
    assert_same(ctl.run("argmin", "--axis=-2", "--dtype=i64", x), X.argmin(1))
    flags = ["--scale", 0.5, "--zero-point", -3, "--out-scale=4", "--out-zero-point", -100]
    assert ctl.run("sum", x, *flags) == round((X + 3).sum() * 0.5 / 4) - 100
    said = ctl("--target", ctl.address, "run", "max", x, "-o", "y.npy")
    assert said.startswith("i8[2,3,4] -> i8[] = 22 on cpu by ")


def test_any_number_of_inputs_and_outputs(ctl):
    x = save(ctl, X.astype("f4"))
    assert_same(ctl.run("range", "--limit", 3), np.arange(3))
    assert_same(ctl.run("concat", x, x, x, "--axis=-1"), np.tile(X, 3).astype("f4"))
    assert ctl.run("interpolate", x, "--scales", "1,2,0.5").shape == (2, 6, 2)
    assert ctl.run("reshape", save(ctl, [7], "one.npy"), "--shape", "").shape == ()
    ctl("run", "split", x, "--parts=2", "-o", "a.npy", "-o", "b.npy")
    assert_same(np.load(ctl.folder / "b.npy"), X[1:].astype("f4"))
    assert "has 2 outputs" in ctl.refusal("split", x, "--parts=2")
    least = ctl.run("top_k", x, "--k=1", "--largest=false", "-o", "/dev/null")
    assert_same(least[..., 0], X.argmin(-1))
    assert "--output" in ctl("run", "sum", x, code=2)


def test_a_programs_constants(ctl):
    folder = ctl.folder / "program"
    folder.mkdir()
    np.save(folder / "weights.npy", np.asfortranarray(X[0], ">i4"))
    text = r"""
        inputs { name: "x" }
        constants { name: "weights.npy" }
        constants { name: "two" info { dtype: I32 } data: "\2\0\0\0" }
        nodes { op: "multiply" inputs: ["weights.npy", "two"] outputs: "doubled" }
        nodes { op: "add" inputs: ["x", "doubled"] outputs: "y" }
        outputs: "y"
    """
    x = save(ctl, X.astype("i4"))
    (folder / "p.txtpb").write_text(text)
    assert_same(ctl.run("program/p.txtpb", x), (X + 2 * X[0]).astype("i4"))
    (folder / "p.txtpb").write_text("# From Notepad." + text, "utf-16", newline="\r")
    assert_same(ctl.run("program/p.txtpb", x), (X + 2 * X[0]).astype("i4"))
    for name, says in [("../x.npy", "beside the program"), ("absent.npy", "cannot open")]:
        (folder / "p.txtpb").write_text(text.replace("weights.npy", name))
        assert says in ctl.refusal("program/p.txtpb", x)


def test_ops_describes_each_operator(ctl):
    names = [line.split()[0] for line in ctl("ops").splitlines()]
    page = ctl("ops", "--markdown")
    for name in names:
        assert page.count(f"`{name}(") == 1
    for name, says in [
        ("matmul", "matmul(a, b, bias?, residual?)"),
        ("concat", "concat(x...)"),
        ("split", "as many as parts"),
        ("top_k", "-> values, indices"),
        ("top_k", "--largest=false"),
        ("interpolate", "--scales X[,X...]"),
    ]:
        assert says in ctl("ops", name)
    assert "similar are argmax, argmin" in ctl("ops", "arg_max", code=1)


@pytest.mark.parametrize(
    ("arguments", "code", "says"),
    [
        (["sum", "x.npy", "--axis", "3"], 1, "sum: axis 3 is out of range"),
        (["sum", "x.npy", "--axis", "one"], 2, "--axis: 'one' must be a whole number"),
        (["sum", "x.npy", "--stride", "2"], 2, "--stride"),
        (["sum", "x.npy", "--device", "npu"], 2, "auto|cpu|gpu"),
        (["sum", "x.npy", "--device", "gpu"], 1, "there is no OpenCL device"),
        (["sum", "x.npy", "--scale", "0.5"], 1, "integer type, not f32"),
        (["sum", "x.npy", "x.npy"], 1, "2 inputs"),
        (["sum", "x.npy", "--labels", "a"], 2, "--labels"),
        (["interpolate", "x.npy", "--scales", "1,half"], 2, "'half' must be a number"),
        (["sum"], 2, "INPUT"),
        (["--axis", "0", "sum", "x.npy"], 2, "attributes go after the operator"),
        (["sum", "x.npy", "--timeout", "nan"], 2, "--timeout"),
        (["reorg", "x.npy"], 2, "--stride"),
        (["flor\x1b", "x.npy"], 1, "no operator 'flor\\x1b'"),
        (["sum", "missing.npy"], 1, "'missing.npy': cannot open"),
        (["sum", "."], 1, "directory"),
        (["sum", "x.npz"], 1, "unzip"),
        (["sum", "text.npy"], 1, "its type is '<U1'"),
        (["sum", "x.npy", "--target", "unix:nowhere"], 1, "is tensord running?"),
        (["sum", "x.npy", "--target", "nowhere"], 1, "unix:PATH or HOST:PORT"),
    ],
)
def test_errors_name_the_cause_and_leave_no_file(ctl, arguments, code, says):
    save(ctl, X.astype("f4"))
    save(ctl, np.array(["a"]), "text.npy")
    np.savez(ctl.folder / "x.npz", X)
    assert says in ctl.refusal(*arguments, code=code)


def test_the_example_program_and_client(ctl):
    x = np.arange(12, dtype="f4").reshape(3, 4) - 7.5
    program = ctl.root / "examples/column_energy.txtpb"
    ctl("run", program, save(ctl, x), "-o", "energy.npy", "-o", "strongest.npy")
    assert_same(np.load(ctl.folder / "energy.npy"), (np.floor(x) ** 2).sum(0))
    assert np.load(ctl.folder / "strongest.npy") == 0
    assert "has 2 outputs" in ctl.refusal(program, "x.npy")
    assert "twice" in ctl.refusal(program, "x.npy", "-o", "refused.npy")
    assert "cannot create" in ctl("run", program, "x.npy", "-o", "a", "-o", "nowhere/b", code=1)
    assert not (ctl.folder / "a").exists()
    said = subprocess.check_output([ctl.build / "tests/argmax_example"], env=ctl.environment)
    assert said.startswith(b"class 7 by ")


def test_info_ping_and_bench_print_json(ctl):
    assert json.loads(ctl("info", "--json"))["opencl"]["state"] == "none"
    assert "passed over OpenCL: it is turned off" in ctl("info")
    bench = ["bench", "sum", save(ctl, X), "--axis=0", "--seconds=0.05", "--clients=3", "--json"]
    for command in (["ping", "--json"], bench, [*bench, "--transport=grpc", "--priority=realtime"]):
        figures = json.loads(ctl(*command))
        assert 0 < figures["p50_us"] <= figures["p99_us"] and figures["runs_per_s"] > 0
    assert json.loads(ctl("run", "sum", "x.npy", "-o", "y.npy", "--json"))["device"] == "cpu"
    assert ctl("bench", "sum", "x.npy", "--axes=0", "--clients=3", code=2).count("--axes") == 1


def test_the_reference_page_is_current(ctl):
    assert "--last-index" in ctl("ops", "argmax")
    assert ctl("ops", "--markdown") == (ctl.root / "docs/operators.md").read_text()


def test_health_and_reflection(ctl):
    with grpc.insecure_channel(ctl.address, [("grpc.enable_http_proxy", 0)]) as channel:
        check = channel.unary_unary("/grpc.health.v1.Health/Check")
        assert check(b"\x0a\x12tensord.v1.Tensord", timeout=30) == b"\x08\x01"  # SERVING
        reflect = channel.stream_stream(
            "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo"
        )
        list_services, describe = b"\x3a\x00", b"\x22\x12tensord.v1.Tensord"
        services, description = reflect(iter([list_services, describe]), timeout=30)
        assert b"tensord.v1.Tensord" in services and b"RunStream" in description


def test_killed_clients_free_all_and_harm_nobody(ctl):
    x = save(ctl, np.ones((300, 1000), "f4"))
    steady = ctl.start("bench", "sum", x, "--seconds=2")
    pauses = random.Random(0)
    for transport in ["auto", "grpc"] * 6:
        victim = ctl.start("bench", "floor", x, "--seconds=60", "--transport", transport)
        time.sleep(pauses.uniform(0.02, 0.2))
        victim.send_signal(signal.SIGKILL)
        victim.communicate()
    assert steady.communicate()[1] == "" and steady.returncode == 0
    for _ in range(600):
        counters = json.loads(ctl("--target", ctl.address, "info", "--json"))["counters"]
        held = [counters[name] for name in ("sessions", "mapped_bytes", "runs_in_flight")]
        if not any(held):
            break
        time.sleep(0.05)
    assert held == [0, 0, 0]
