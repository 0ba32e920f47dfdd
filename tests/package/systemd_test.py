"""The installed service under a real systemd, in a container with a network of its own."""

import json
import re
import subprocess
import time
from pathlib import Path

import pytest
import small_models
import zmq
from conftest import ROOT, run
from waiting import eventually

SUM = "tensorctl run sum /x.npy -o /dev/null"


class Board:
    def __init__(self, debian, init):
        self.debian, self.root = debian, f"/proc/{init}/root"
        self.enter = ["nsenter", "-t", init, "-a", "--root", "--wd", "sh", "-ec"]

    def __call__(self, script, **options):
        return run(*self.enter, script, **options).strip()

    def start(self, script):
        pipe = subprocess.PIPE
        return subprocess.Popen(
            [*self.enter, script], stdin=pipe, stdout=pipe, stderr=subprocess.STDOUT, text=True
        )

    def show(self, name):
        return self(f"systemctl show tensord --value -p {name}")

    def info(self):
        return json.loads(self("tensorctl info --json"))

    def override(self, *lines):
        folder = self.debian.path / "etc/systemd/system/tensord.service.d"
        folder.mkdir(exist_ok=True)
        (folder / "test.conf").write_text("\n".join(["[Service]", *lines, ""]))
        self("systemctl daemon-reload; systemctl restart tensord")


@pytest.fixture(scope="module")
def board(native):
    native.install("systemd", "dbus", "pocl-opencl-icd")
    native.run("useradd member -G tensord; useradd stranger")
    (native.path / "etc/hosts").write_text("127.0.0.1 localhost\n")
    run(
        "cp",
        ROOT / "build/tests/soak_client",
        ROOT / "build/tests/libopencl_layer.so",
        native.path / "opt",
    )
    command = [
        "systemd-nspawn",
        "-q",
        "-D",
        native.path,
        "--register=no",
        "--keep-unit",
        "--private-network",
    ]
    command += ["--link-journal=no", "--console=passive", "--boot"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as container:
        children = Path(f"/proc/{container.pid}/task/{container.pid}/children")

        def init():
            assert container.poll() is None
            pids = children.read_text().split()
            return (
                pids
                and Path(f"/proc/{pids[-1]}/root/run/tensord/tensord.sock").exists()
                and pids[-1]
            )

        try:
            yield Board(native, eventually(init))
        finally:
            container.terminate()


def test_it_starts_at_boot_and_runs_opencl_inside_the_hardened_unit(board):
    eventually(lambda: board("systemctl is-active tensord", code=None) == "active")
    assert "= 15000 on gpu" in board(f"runuser -u member -- {SUM} --device gpu")
    status = board(f"cat /proc/{board.show('MainPID')}/status")
    assert re.search(r"NoNewPrivs:\s1", status) and re.search(r"Seccomp:\s2", status)
    assert board("stat -c %U /var/cache/tensord/opencl") == "tensord"
    eventually(lambda: "Serving on the CPU and" in board.show("StatusText"))
    board("runuser -u member -- tensorctl doctor")
    exposure = float(
        re.search(r"Overall exposure level.*: (\S+)", board("systemd-analyze security tensord"))[1]
    )
    print(f"exposure: {exposure}")
    assert exposure <= 2.0


def test_the_groups_decide_who_may_do_what(board):
    said = board("runuser -u stranger -- tensorctl doctor", code=1)
    assert "sudo usermod -aG tensord stranger" in said
    assert "realtime-group" in board(f"runuser -u member -- {SUM} --priority realtime", code=1)
    board(f"usermod -aG tensord-realtime member; runuser -u member -- {SUM} --priority realtime")


def test_gpu_nodes_can_be_opened_inside_the_unit(board):
    """Stand-ins, with the numbers of /dev/null. The daemon reports a node that it cannot open."""
    board(
        "mkdir -p /dev/dri; cd /dev;"
        "for n in mali0 kgsl-3d0 dri/renderD128; do mknod -m 600 $n c 1 3; done"
    )
    board.override()
    assert len(board.info()["opencl"]["closed_nodes"]) == 3
    board("cd /dev; chgrp video mali0 kgsl-3d0; chgrp render dri/*; chmod 660 mali0 kgsl-3d0 dri/*")
    board.override()
    assert board.info()["opencl"]["closed_nodes"] == []


def test_a_gpu_that_appears_later_gets_a_new_daemon(board):
    board("rm -f /dev/mali0")
    board.override()
    assert board.info()["opencl"]["closed_nodes"] == []
    board("mknod -m 600 /dev/mali0 c 1 3")
    eventually(lambda: board.info()["opencl"]["closed_nodes"])
    board("chgrp video /dev/mali0; chmod 660 /dev/mali0")
    eventually(lambda: not board.info()["opencl"]["closed_nodes"])


def test_clients_wait_through_restarts_and_an_upgrade(board):
    sockets = "stat -c %i /run/tensord /run/tensord/*"
    before = board(sockets)
    client = board.start("exec /opt/soak_client unix:/run/tensord/tensord.sock ring 1")
    assert client.stdout.read(1) == "."
    newcomers = board.start(f"until [ -e /run/enough ]; do {SUM} >/dev/null; done")
    daemons = set()
    upgrade = f"dpkg -i {next(deb for deb in board.debian.debs if '/tensord_' in deb)}"
    for event in (
        "systemctl restart tensord",
        "systemctl kill -s KILL tensord",
        "systemctl stop tensord || true",
        upgrade,
    ):
        daemons.add(board.show("MainPID"))
        board(event)
        board(SUM)
    assert len(daemons | {board.show("MainPID")}) == 5 and board(sockets) == before
    board("touch /run/enough")
    for process in (client, newcomers):
        said = process.communicate(timeout=60)[0]
        assert process.returncode == 0, said.strip(".")


def test_a_boot_unit_publishes_a_model_to_each_daemon(board):
    folder = board.debian.path / "etc/tensord/models"
    folder.mkdir(mode=0o755)
    # A file is known by its content, and the unit tries this ending second.
    (folder / "by-colour.tflite").write_bytes(small_models.colour_classifier())
    board("systemctl enable --now tensord-model@by-colour")
    for event in ("true", "systemctl restart tensord", "systemctl kill -s KILL tensord; sleep 1"):
        board(event)
        eventually(lambda: "by-colour" in board("runuser -u member -- tensorctl models"))
    board("runuser -u member -- tensorctl unload by-colour", code=1)
    board("tensorctl unload by-colour; systemctl disable tensord-model@by-colour")
    board("rm -r /etc/tensord/models")


def test_the_unit_for_frigate_runs_a_frame(board):
    board("systemctl enable --now tensord-frigate@background")
    with zmq.Context() as context, context.socket(zmq.REQ) as camera:
        camera.rcvtimeo, camera.linger = 60_000, 0
        camera.connect(f"ipc://{board.root}/run/tensord-frigate/background")
        camera.send_multipart([b'{"model_data": true}', small_models.identity("uint8", [5, 7])])
        assert json.loads(camera.recv())["model_loaded"]
        header = {"shape": [5, 7], "dtype": "uint8", "model_type": "yolonas"}
        camera.send_multipart([json.dumps(header).encode(), bytes([0, 0, 0, 7, 5, 1, 2] * 5)])
        assert memoryview(camera.recv()).cast("f")[:6].tolist() == [2, 1, 0, 0, 1, 1]
    assert board("stat -c '%a %G' /run/tensord-frigate/background") == "770 tensord"
    board("systemctl disable --now tensord-frigate@background")


def test_the_watchdog_replaces_only_a_daemon_that_is_stuck(board):
    board.override("WatchdogSec=2s", "TimeoutAbortSec=1s")
    first = board.show("MainPID")
    time.sleep(3)
    board("tensorctl bench sum /x.npy --clients 4 --seconds 3")
    assert board.show("MainPID") == first
    board(f"kill -STOP {first}")
    eventually(lambda: board.show("MainPID") not in (first, "0"))
    assert "Watchdog timeout" in board("journalctl -u tensord")
    assert board.info()["opencl"]["state"] == "ready", "that was no fault of the driver"


def test_a_crashing_driver_causes_no_loop_and_the_journal_says_why(board):
    board.override(
        "Environment=OPENCL_LAYERS=/opt/libopencl_layer.so TENSORD_TEST_FAULT=/opt/fault"
    )
    assert board.info()["opencl"]["state"] == "ready"
    board("echo crash >/opt/fault")
    assert "the last daemon crashed" in board(f"{SUM} --device gpu", code=1)
    assert "on cpu" in board(SUM) and board.show("NRestarts") == "1"
    warnings = eventually(
        lambda: board("journalctl -t tensord -p warning -o cat | grep 'CPU alone' || true")
    )
    assert "Segmentation fault" in warnings
    assert "draining" not in board("journalctl -t tensord -p warning") and "draining" in board(
        "journalctl -t tensord"
    )
    board.override()


def test_500_clients_at_once(board):
    bench = board.start(
        "runuser -u member -- tensorctl bench sum /x.npy --clients 500 --seconds 2 --json"
    )
    eventually(lambda: bench.poll() is not None or board.info()["counters"]["sessions"] > 500)
    said = bench.communicate(timeout=300)[0]
    assert bench.returncode == 0 and json.loads(said)["clients"] == 500, said


def test_three_commands_open_it_to_the_network(board):
    said = board("cd /root; tensord-remote localhost; systemctl restart tensord")
    assert "opencl" in board("cd /root; " + said.splitlines()[-1])
    assert "Permission denied" in board("runuser -u member -- cat /etc/tensord/server.key", code=1)


def test_a_bad_setting_stops_the_unit_with_its_line(board):
    board("sed -i '1i thread = 2' /etc/tensord/tensord.conf")
    board("systemctl restart tensord", code=1)
    eventually(
        lambda: "line 1: there is no setting 'thread'" in board("journalctl -t tensord -p err")
    )
    assert board.show("ActiveState") == "failed"
    board("sed -i 1d /etc/tensord/tensord.conf; systemctl restart tensord")


def test_purging_leaves_only_the_socket_folder(board):
    board("rm -r /etc/systemd/system/tensord.service.d; dpkg --purge tensord")
    assert board("find /etc /var/cache -name '*tensord*' -not -name '*.deb'") == ""
    board("test -d /run/tensord")
