"""Frames in real dma-bufs. It needs root, /dev/udmabuf and vivid, as boot.sh provides."""

import fcntl
import mmap
import multiprocessing
import os
import re
import runpy
import struct
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import MagicMock

import numpy as np
import pytest
import tensord
from pages import examples_of
from small_models import model, node

BUILD = Path(__file__).parents[2] / "build"
UDMABUF_CREATE, VIDIOC_REQBUFS, VIDIOC_EXPBUF = 0x40187542, 0xC0145608, 0xC0405610
HEIGHT, WIDTH, STRIDE, CHROMA_AT = 48, 60, 128, 8192


def dma_buf(size):
    """Its descriptor, and its pages as the device that fills it has them."""
    with open("/dev/udmabuf") as maker:
        memory = os.memfd_create("frame", os.MFD_ALLOW_SEALING)
        os.ftruncate(memory, size)
        fcntl.fcntl(memory, fcntl.F_ADD_SEALS, fcntl.F_SEAL_SHRINK)
        fd = fcntl.ioctl(maker, UDMABUF_CREATE, bytearray(struct.pack("IIQQ", memory, 1, 0, size)))
    return fd, np.frombuffer(mmap.mmap(memory, size), "u1")


def planes(memory):
    luma = np.ndarray((HEIGHT, WIDTH), "u1", memory, 0, (STRIDE, 1))
    return luma, np.ndarray((HEIGHT // 2, WIDTH // 2, 2), "u1", memory, CHROMA_AT, (STRIDE, 2, 1))


@pytest.fixture
def td():
    with tensord.spawn(opencl_device="none", listen="127.0.0.1:7433") as connection:
        yield connection


def test_padded_planes_are_read_in_place_and_registered_once(td):
    fd, device = dma_buf(4 * 4096)
    exec(*examples_of("docs/cameras.md", "python"), names := {})
    frame = names["import_nv12"](fd, WIDTH, HEIGHT, STRIDE, CHROMA_AT)
    os.close(fd)
    prepare, out = td.preprocess.prepare(format="nv12"), td.empty((1, 3, HEIGHT, WIDTH), "f4")
    before, results = td.info().counters["mapped_bytes"], []
    fills = np.random.default_rng(0).integers(0, 256, (3, device.size), "u1")
    for fill in fills:
        device[:] = fill
        results.append(prepare(*frame, out=out).copy())
        assert td.info().counters["mapped_bytes"] == before + device.size
    for fill, result in zip(fills, results, strict=True):
        np.testing.assert_array_equal(result, prepare(*planes(fill)))


def test_it_takes_results_and_its_overlaps_are_seen(td):
    fd, device = dma_buf(4096)
    first, second = tensord.import_buffer(fd), tensord.import_buffer(fd)
    device[:] = np.arange(4096) % 251
    wanted = device[:-1].copy()
    td.copy(first[:-1], out=second[1:])
    np.testing.assert_array_equal(device[1:], wanted)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_remote_daemon_and_a_forked_child_get_copies(td):
    def child():
        assert td.sum(frame) == 3 * 4096

    fd, device = dma_buf(4096)
    frame, device[:] = tensord.import_buffer(fd), 3
    assert tensord.connect("127.0.0.1:7433").sum(frame) == 3 * 4096
    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join(60)
    assert process.exitcode == 0


def test_it_counts_against_the_quotas_until_it_is_dropped():
    with tensord.spawn(opencl_device="none", max_mapped_bytes_per_user=2 << 20) as td:
        with pytest.raises(tensord.ResourceExhaustedError, match="max-mapped-bytes"):
            td.max(tensord.import_buffer(dma_buf(2 << 20)[0]))
        before = td.info().counters["connections"]
        for _ in range(4):
            frame = tensord.import_buffer(dma_buf(1 << 20)[0])
            assert td.max(frame) == 0 and td.info().counters["connections"] == before + 1
            del frame


@pytest.mark.parametrize("modes", ["", "gpu hidden_copy", "gpu hidden_copy arm_import"])
def test_an_opencl_device_reads_and_writes_it(monkeypatch, modes):
    monkeypatch.setenv("OPENCL_LAYERS", str(BUILD / "tests/libopencl_layer.so"))
    monkeypatch.setenv("TENSORD_TEST_LAYER", modes)
    fd, device = dma_buf(8192)
    frame = tensord.import_buffer(fd).view("f4")
    with tensord.spawn(gpu_timeout=100, cache_dir="/tmp/cache") as td:
        for value in (1.5, 4.5):
            device.view("f4")[:1000] = value
            td.floor(frame[:1000], out=frame[1000:2000], device="gpu")
            assert (device.view("f4")[1000:2000] == int(value)).all()


def test_one_pair_of_ioctls_serves_a_runs_input_and_output(td, tmp_path):
    fd, trace = dma_buf(4096)[0], tmp_path / "trace"
    code = f"""import tensord
first, second = tensord.import_buffer({fd}), tensord.import_buffer({fd})
tensord.connect({td.target!r}).copy(first[:100], out=second[100:200])"""
    command = ["strace", "-e", "trace=ioctl", "-o", trace, sys.executable, "-c", code]
    subprocess.run(command, pass_fds=[fd], check=True)
    assert trace.read_text().count("DMA_BUF_IOCTL_SYNC") == 2


@pytest.fixture
def path(tmp_path):
    """Of a model that gives the mean of each colour."""
    means = node("ReduceMean", "x", "y", axes=[2, 3], keepdims=0)
    ports = {"x": ("float32", [1, 3, 32, 32])}, {"y": ("float32", [1, 3])}
    (tmp_path / "means.onnx").write_bytes(model([means], *ports))
    return tmp_path / "means.onnx"


def gst_launch(td, source, path, *through):
    """The class and the score of each frame."""
    pipeline = f"{source} ! tensord model={path} ! fakesink"
    plugins = {"GST_PLUGIN_PATH": str(BUILD / "gstreamer"), "TENSORD_TARGET": td.target}
    command = [*through, "gst-launch-1.0", "-m", *pipeline.split()]
    said = subprocess.check_output(command, env=os.environ | plugins, text=True)
    found = re.findall(r"class=\(uint\)(\d), score=\(double\)([\d.]+)", said)
    return [(int(best), float(score)) for best, score in found]


@pytest.mark.parametrize("form", ["NV12", "NV21", "I420", "YUY2", "UYVY", "BGR", "RGBx"])
def test_the_gstreamer_element_reads_each_format(td, path, form):
    source = "videotestsrc num-buffers=2 pattern=solid-color foreground-color=0xff2040c0"
    results = gst_launch(td, f"{source} ! video/x-raw,format={form},width=51,height=31", path)
    assert results == [(2, pytest.approx(0.75, abs=0.02))] * 2


@pytest.mark.parametrize("form", ["NV12", "YUY2"])
def test_the_gstreamer_element_imports_a_cameras_buffers_once(td, path, tmp_path, form):
    trace = tmp_path / "trace"
    source = (
        f"v4l2src num-buffers=12 io-mode=dmabuf ! video/x-raw,format={form},width=640,height=360"
    )
    results = gst_launch(td, source, path, "strace", "-fye", "trace=ioctl,mmap", "-o", trace)
    assert len(results) == 12 and all(0.3 < score < 0.5 for _, score in results)
    calls = trace.read_text()
    assert calls.count("DMA_BUF_IOCTL_SYNC") == 2 * 12
    assert 0 < len(re.findall(r"mmap.*dmabuf", calls)) <= 8


def test_the_picamera2_example_with_a_stand_in_for_the_camera(td, path, monkeypatch, capsys):
    requests = []
    for colour in (2, 0):
        fd, pages = dma_buf(4 * 4096)
        np.ndarray((HEIGHT, 40, 3), "u1", pages, 4096, (STRIDE, 3, 1))[..., colour] = 255
        buffer = SimpleNamespace(planes=[SimpleNamespace(fd=fd, offset=4096)])
        inner = SimpleNamespace(buffers={"stream": buffer})
        requests.append(nullcontext(SimpleNamespace(request=inner, stream_map={"main": "stream"})))
    camera = MagicMock()
    camera.camera_configuration.return_value = {"main": {"size": (40, HEIGHT), "stride": STRIDE}}
    camera.captured_request.side_effect = requests * 2
    module = SimpleNamespace(Picamera2=lambda: nullcontext(camera))
    monkeypatch.setitem(sys.modules, "picamera2", module)
    monkeypatch.setenv("TENSORD_TARGET", td.target)
    runpy.run_path(BUILD.parent / "examples/pi_camera.py")["main"](path, 4)
    assert capsys.readouterr().out == "class 2: 1.000\nclass 0: 1.000\n" * 2


def test_the_v4l2_example_makes_the_ioctls_round_each_frame(td, path, tmp_path):
    trace = tmp_path / "trace"
    command = ["strace", "-e", "trace=ioctl", "-o", trace, BUILD / "tests/v4l2_example"]
    lines = subprocess.check_output(
        [*command, "/dev/video0", path, "6"], env=os.environ | {"TENSORD_TARGET": td.target}
    ).splitlines()
    # Half of vivid's colour bars have each colour, at 75% of its range.
    assert len(lines) == 6 and all(0.3 < float(line.split()[-1]) < 0.45 for line in lines)
    assert trace.read_text().count("DMA_BUF_IOCTL_SYNC") == 2 * 6


def test_a_gpu_imports_a_cameras_read_only_buffer(monkeypatch):
    monkeypatch.setenv("OPENCL_LAYERS", str(BUILD / "tests/libopencl_layer.so"))
    monkeypatch.setenv("TENSORD_TEST_LAYER", "gpu hidden_copy arm_import")
    with open("/dev/video0", "rb+", buffering=0) as camera:
        fcntl.ioctl(camera, VIDIOC_REQBUFS, struct.pack("5I", 2, 1, 1, 0, 0))
        exported = fcntl.ioctl(camera, VIDIOC_EXPBUF, struct.pack("16I", 1, *[0] * 15))
        frame = tensord.import_buffer(fd := struct.unpack("16I", exported)[4])
        os.close(fd)
        # The quota of the device's memory has no room for a copy.
        with tensord.spawn(gpu_timeout=100, max_gpu_bytes=frame.size // 2) as td:
            assert not frame.flags.writeable and td.max(frame, device="gpu") == 0
        del frame
