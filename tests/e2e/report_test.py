import getpass
import re
import socket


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
    site.daemon(opencl=True, env=layered(site, "", "idle"))
    page = report(site, "--seconds", 20, code=1)
    assert re.search(r"\| MobileNetV2 \| f32 \| right[^|]* \| \*\*wrong\*\*", page)


def test_it_ends_on_time_though_the_driver_does_not(site):
    site.daemon(opencl=True, env=layered(site, "hold_all"))
    page = report(site, "--seconds", 3)
    assert "| argmin | i64 | out of time | out of time |" in page
