"""Running it for others: containers, caches, balancers, and seeing what it does."""

import json
import os
import pty
import shutil
import signal
import socket
import time
import urllib.request

import pytest
from prometheus_client.parser import text_string_to_metric_families

AWKWARD_NAME = 'cam"\x1b[2J\\era'


def awkward_client(site, *flags):
    shutil.copy(site.folder / "tensorctl", site.folder / AWKWARD_NAME)
    site.start(AWKWARD_NAME, "bench", "sum", "x.npy", "--seconds=100", *flags)
    site.eventually(lambda: site.info()["counters"]["runs"] > 100)


def test_top_shows_clients_by_name(site):
    site.daemon()
    awkward_client(site)
    screen = json.loads(site.ctl("top", "--json", "--interval=0.5"))
    client, cpu = screen["clients"][0], screen["devices"]["cpu"]
    assert client["name"] == r'cam"\x1b[2J\era' and client["pid"] > 0
    assert 0 < client["p50_us"] <= client["p99_us"] and client["mean_batch"] == 1
    assert 0 < client["cpu"] <= 100 and 0 < cpu["load"] <= 100 and cpu["runs_per_s"] > 0
    text = site.ctl("top", "--interval=0.1")
    assert r"\x1b[2J" in text and "\x1b" not in text and text.count("DEVICE") == 1

    ours, theirs = pty.openpty()
    site.start("tensorctl", "top", "--interval=0.05", stdout=theirs)
    seen = b""
    while seen.count(b"\x1b[H\x1b[2J") < 3:
        seen += os.read(ours, 4096)
    assert b"P99" in seen


def test_a_trace_shows_who_ran_what_where_and_what_waited(site):
    site.daemon()
    awkward_client(site, "--clients=3", "--transport=grpc")
    trace = site.start("tensorctl", "trace", "--seconds=100", "-o", "t.json")
    assert "Recording" in trace.stdout.readline()
    site.ctl("run", "argmax", "x.npy", "-o", "/dev/null", "--priority=background")
    time.sleep(0.2)
    trace.send_signal(signal.SIGINT)
    assert trace.wait(60) == 0
    events = json.loads((site.folder / "t.json").read_text())["traceEvents"]
    names = {e["pid"]: e["args"]["name"] for e in events if e["name"] == "process_name"}
    slices = [e for e in events if e["ph"] == "X"]
    (waits, runs) = (e for e in slices if names[e["pid"]].startswith("tensorctl ("))
    assert (waits["name"], runs["name"]) == ("argmax waits", "argmax")
    assert waits["ts"] + waits["dur"] == pytest.approx(runs["ts"], abs=0.002)
    assert (runs["args"]["device"], runs["args"]["priority"]) == ("cpu", "BACKGROUND")
    assert any(names[e["pid"]] == "tensord cpu" and e["name"].startswith('cam"') for e in slices)
    ends = {}
    for e in slices:
        assert e["ts"] >= ends.get(e["tid"], 0) - 0.002, "slices of one lane must not overlap"
        ends[e["tid"]] = e["ts"] + e["dur"]


def test_metrics(site):
    daemon = site.daemon("--metrics=127.0.0.1:0")
    for _ in range(3):
        site.sum("--priority=background")
    url = next(word for word in daemon.log().split() if word.startswith("http://"))
    text = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url).read().decode()
    samples = {
        (s.name, *sorted(s.labels.values())): s.value
        for family in text_string_to_metric_families(text)
        for s in family.samples
    }
    assert samples["tensord_runs_total", "OK"] == samples["tensord_device_runs_total", "cpu"] == 3
    assert samples["tensord_run_seconds_bucket", "+Inf", "background"] == 3
    assert (
        0
        < samples["tensord_device_busy_seconds_total", "cpu"]
        <= samples["tensord_run_seconds_sum", "background"]
    )
    assert samples["tensord_limit", "runs"] == 32768 and samples[("tensord_opencl_ready",)] == 0
    taken = [
        "--metrics",
        url.split("/")[2],
        "--socket=other",
        "--opencl-device=none",
        "--cache-dir=cache",
    ]
    assert "cannot serve metrics" in site.run("tensord", *taken, code=1)


def test_doctor_explains_a_missing_daemon_and_driver(site):
    assert f"tensord --socket '{site.socket}'" in site.ctl("doctor", code=1)
    (site.folder / "empty").mkdir()
    daemon = site.daemon(opencl=True, env={"OCL_ICD_VENDORS": str(site.folder / "empty")})
    assert "sudo apt install mesa-opencl-icd" in site.ctl("doctor", code=1)
    daemon.kill()
    daemon.wait()
    assert "Connection refused" in site.ctl("doctor", code=1)
    site.daemon()
    assert "problem" not in site.ctl("doctor")


def test_doctor_explains_a_missing_group_and_device_permission(site):
    site.need_root()
    site.socket.parent.chmod(0o777)
    node = "mount -t tmpfs none /dev && mknod -m 660 /dev/mali0 c 1 3 && chgrp 60044 /dev/mali0"
    become = "exec setpriv --reuid 60001 --regid 60001 --clear-groups"
    through = ["unshare", "--mount", "sh", "-c", f'{node} && {become} "$@"', "-"]
    site.daemon("--opencl-device=Mali", opencl=True, through=through)
    said = site.ctl("doctor", code=1)
    assert "cannot open /dev/mali0: Permission denied" in said and "usermod -aG 60044" in said
    stranger = {"user": 60002, "group": 60002, "extra_groups": []}
    assert "sudo usermod -aG 60001 60002" in site.ctl("doctor", code=1, **stranger)
    assert "`tensorctl doctor`" in site.sum(code=1, **stranger)


def test_a_gpu_that_appears_later_is_noticed(site):
    site.need_root()
    private = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs none /dev && exec "$@"', "-"]
    by_hand = site.daemon("--opencl-device=Mali", opencl=True, through=private)
    assert site.info()["opencl"]["state"] == "none"
    site.run("touch", f"/proc/{by_hand.pid}/root/dev/mali0")
    site.eventually(lambda: "restart tensord to use it" in by_hand.log())
    assert "= 15000" in site.sum()


@pytest.mark.parametrize(
    "driver, mesa, code, says",
    [
        ("panthor", "installed 22.3.6", 1, "needs Mesa 24.2 or later; 22.3 is installed"),
        ("panthor", "", 1, "needs Mesa 24.2 or later; its OpenCL driver is not installed"),
        ("panthor", "installed 25.0.7", 1, "there is no OpenCL driver"),
        ("lima", "", 0, "which has no OpenCL"),
    ],
)
def test_doctor_knows_which_mesa_a_chip_needs(site, driver, mesa, code, says):
    site.need_root()
    site.daemon(opencl=True, env={"OCL_ICD_VENDORS": str(site.folder / "run")})
    (site.folder / "dpkg-query").write_text(f"#!/bin/sh\necho {mesa}")
    (site.folder / "dpkg-query").chmod(0o755)
    device = "/sys/class/drm/renderD128/device"
    chip = f"mount -t tmpfs none /sys/class && mkdir -p {device} && ln -s {driver} {device}/driver"
    assert says in site.run(
        "unshare", "--mount", "sh", "-c", f"{chip} && tensorctl doctor", code=code
    )


def test_the_daemon_asks_mesa_for_the_gpus_of_boards(site):
    """A library that is loaded into the daemon sees the variable, as Mesa would."""
    (site.folder / "show.c").write_text(
        "#include <stdio.h>\n#include <stdlib.h>\n"
        '__attribute__((constructor)) void show(void) { fputs(getenv("RUSTICL_ENABLE"), stderr); }'
    )
    site.run("cc", "-shared", "-fPIC", "show.c", "-o", "show.so")
    daemon = site.daemon(opencl=True, env={"OCL_ICD_VENDORS": str(site.folder / "show.so")})
    site.eventually(lambda: "panfrost" in daemon.log())


@pytest.mark.parametrize(
    "spoil, says",
    [("mount -o remount,ro cache", "Read-only"), ("cat /dev/zero >cache/full", "No space")],
)
def test_a_cache_that_cannot_be_written_costs_only_speed(site, spoil, says):
    site.need_root()
    script = f'mkdir cache && mount -t tmpfs -o size=64k none cache && {spoil}; exec "$@"'
    daemon = site.daemon(opencl=True, through=["unshare", "--mount", "sh", "-c", script, "-"])
    assert "= 15000 on gpu" in site.sum("--device=gpu")
    assert says in site.ctl("doctor", code=1)
    daemon.terminate()
    assert daemon.wait(60) == 0


def test_a_client_in_a_container_outlives_a_restart(site):
    site.need_root()
    daemon = site.daemon()
    (site.folder / "inside").mkdir()
    script = "mount --bind run inside && mount -t tmpfs none run && mount -t tmpfs none /dev/shm"
    script += ' && exec "$@"'
    container = [
        "unshare",
        "--mount",
        "--ipc",
        "--net",
        "--pid",
        "--fork",
        "--kill-child",
        "--mount-proc",
    ]
    client = site.steady_client("unix:inside/s", through=[*container, "sh", "-c", script, "-"])
    for stop in (signal.SIGKILL, signal.SIGTERM):
        assert site.info()["counters"]["mapped_bytes"] > 0
        daemon.send_signal(stop)
        daemon.wait()
        daemon = site.daemon()
        client.advance()
    client.finish()


def test_a_paused_client_keeps_its_session_and_holds_up_nobody(site):
    site.daemon()
    paused, steady = site.steady_client(), site.steady_client()
    paused.send_signal(signal.SIGSTOP)
    for _ in range(30):
        time.sleep(1)
        steady.advance()
    assert site.info()["counters"]["sessions"] == 3
    paused.send_signal(signal.SIGCONT)
    paused.finish()
    steady.finish()


def test_behind_haproxy_a_killed_daemon_loses_no_request(site):
    site.need(shutil.which("haproxy", path=site.environment["PATH"]), "haproxy is not installed")

    def board(name, address="127.0.0.2:0"):
        return site.daemon("--socket", name, "--listen", address)

    def runs(daemon):
        return site.info("--target", daemon.address)["counters"]["runs"]

    boards = [board("a"), board("b")]
    with socket.create_server(("127.0.0.2", 0)) as free:
        front = f"127.0.0.2:{free.getsockname()[1]}"
    addresses = {
        "TENSORD_FRONT": front,
        "TENSORD_BOARD_1": boards[0].address,
        "TENSORD_BOARD_2": boards[1].address,
    }
    proxy = site.start("haproxy", "-db", "-f", site.root / "deploy/haproxy.cfg", env=addresses)
    clients = [site.steady_client(front) for _ in range(6)]
    for turn in range(4):
        site.eventually(lambda: all(runs(daemon) > 200 for daemon in boards))
        victim = boards[turn % 2]
        victim.kill()
        assert any(f"board{turn % 2 + 1} is DOWN" in line for line in proxy.stdout)
        for client in clients:
            client.advance()
        boards[turn % 2] = board("ab"[turn % 2], victim.address)
    for client in clients:
        client.finish()
