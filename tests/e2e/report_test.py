import getpass
import re
import socket

import pytest


def report(site, *flags, code=0):
    site.ctl("report", *flags, code=code)
    return (site.folder / "tensord-report.md").read_text()


def test_it_checks_and_times_the_cpu_and_names_nobody(site):
    site.daemon()
    page = report(site)
    rows = re.findall(r"\| (?:exact|right, to \S+?)(; [\d.]+ .s)? \| no device \|", page)
    assert len(rows) == 68 and sum(map(bool, rows)) == 6
    assert "68 right, 0 wrong or failed" in page
    words = set(re.findall(r"[\w.-]+", page))
    assert not words & {getpass.getuser(), socket.gethostname(), site.folder.name}


def layered(site, fault, modes=""):
    (site.folder / "fault").write_text(fault)
    return {
        "OPENCL_LAYERS": str(site.build / "tests/libopencl_layer.so"),
        "TENSORD_TEST_FAULT": str(site.folder / "fault"),
        "TENSORD_TEST_LAYER": modes,
    }


def test_a_device_that_computes_nothing_is_found_wrong(site):
    site.daemon(opencl=True, env=layered(site, "", "idle odd_name"))
    page = report(site, code=1)
    assert "68 right, 68 wrong or failed" in page
    assert "| OpenCL | `a'b\\|<c>`, of type" in page


@pytest.mark.parametrize("fault", ["hold_all", "hang"])
def test_it_ends_though_the_driver_does_not(site, fault):
    """The daemon itself would wait for longer than the test does."""
    site.daemon("--gpu-timeout=1000", opencl=True, env=layered(site, ""))
    site.sum("--device=gpu")
    (site.folder / "fault").write_text(fault)
    page = report(site, "--seconds", 10, code=1)
    assert re.search(r"\| MobileNetV2 \| f32 \| right[^|]* \| out of time \|", page)
