"""Who may call, and what each may hold."""

import json
import os
import resource
import signal
import socket
import struct
import threading
from pathlib import Path

import grpc
import numpy as np
import pytest

USER = {"user": 60001, "group": 60001, "extra_groups": [60010]}
OTHER = {"user": 60002, "group": 60002, "extra_groups": [60010, 60011]}
# The request of a RunStream: max of u8[1 << 20], with no bytes yet.
STREAM_OF_1MB = bytes.fromhex("0a130a110a036d6178220a0a080806120480808001")


def open_to_the_group(site):
    for path in site.socket.parent.glob("s*"):
        os.chown(path, -1, 60010)


def certificate(site, name, *signer):
    curve = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
    files = ["-keyout", f"{name}.key", "-out", f"{name}.crt"]
    subject = ["-subj", f"/CN={name}", "-addext", "subjectAltName=IP:127.0.0.1"]
    site.run("openssl", "req", "-x509", *curve, *files, *subject, *signer)
    return [f"--tls-cert={name}.crt", f"--tls-key={name}.key"]


def test_the_script_sets_up_tls_and_tokens(site):
    (site.folder / "conf").write_text("listen = 127.0.0.1:0")
    script = site.root / "deploy/tensord-remote.sh"
    assert "--token-file camera/token" in site.run(script, "localhost,127.0.0.1", "camera", "conf")
    site.run(script, "localhost", "arm", "conf")
    assert "not for other.example" in site.run(script, "other.example", "third", "conf", code=1)
    site.run("tensord", "--config=conf", "--check-config", "--listen=0.0.0.0:7433")
    assert (site.folder / "server.key").stat().st_mode & 0o077 == 0

    daemon = site.daemon("--config=conf")
    tls = ["--target", daemon.address, "--tls-ca=camera/server.crt"]
    assert "= 15000" in site.sum(*tls, "--token-file=camera/token")
    site.sum(*tls, env={"TENSORD_TOKEN_FILE": "arm/token"})
    names = {c["name"] for c in json.loads(site.ctl("top", "--json", "--interval=0.01"))["clients"]}
    assert {"camera@127.0.0.1", "arm@127.0.0.1"} <= names

    (site.folder / "wrong").write_text("0123456789abcdef0123\r\n")
    for command in ("info", "ops", "ping"):
        assert "UNAUTHENTICATED: the daemon needs a token" in site.ctl(command, *tls, code=1)
    assert "not one of those" in site.sum(*tls, "--token-file=wrong", code=1)
    assert "UNAVAILABLE" in site.ctl("info", "--target", daemon.address, code=1)
    assert "local callers" in site.ctl("top", *tls, "--token-file=arm/token", code=1)
    assert "PERMISSION_DENIED" in site.sum(
        *tls, "--token-file=arm/token", "--priority=realtime", code=1
    )
    assert "0123456789abcdef" not in daemon.log()


@pytest.mark.parametrize("tokens", [False, True])
def test_client_certificates(site, tokens):
    server, stranger = certificate(site, "server"), certificate(site, "stranger")
    certificate(site, "ca")
    member = certificate(site, "member", "-CA", "ca.crt", "-CAkey", "ca.key")
    (site.folder / "tokens").write_text("0123456789abcdef0123\n")
    flags = [
        "--listen=127.0.0.1:0",
        *server,
        "--tls-client-ca=ca.crt",
        *["--token-file=tokens"] * tokens,
    ]
    tls = ["--target", site.daemon(*flags).address, "--tls-ca=server.crt"]
    assert "= 15000" in site.sum(*tls, *member)
    site.sum(*tls, code=1)
    site.sum(*tls, *stranger, code=1)
    site.sum(*tls, "--token-file=tokens", code=0 if tokens else 1)
    site.sum(*tls[:2], "--tls-ca=stranger.crt", *member, code=1)
    said = site.run(
        "tensord", server[0], stranger[1], "--check-config", "--config=/dev/null", code=2
    )
    assert "is not the certificate's key" in said


def test_realtime_is_for_the_group(site):
    site.need_root()
    site.daemon("--realtime-group=60011")
    open_to_the_group(site)
    for transport in ("--transport=auto", "--transport=grpc"):
        site.sum(transport, **USER)
        site.sum(transport, "--priority=realtime", **OTHER)
        assert "realtime-group" in site.sum(transport, "--priority=realtime", code=1, **USER)


def test_quotas_are_for_each_user_and_for_all(site):
    site.need_root()
    np.save(site.folder / "big.npy", np.ones(3 << 20, "f4"))
    site.daemon("--max-mapped-bytes-per-user=20M", "--max-mapped-bytes=32M")
    open_to_the_group(site)
    run = ["run", "sum", "big.npy", "-o", "/dev/null"]

    def hold(user, total):
        site.start("tensorctl", "bench", "sum", "big.npy", "--seconds=100", **user)
        site.eventually(lambda: site.info()["counters"]["mapped_bytes"] > total << 20)

    hold(USER, 12)
    assert "the setting max-mapped-bytes-per-user is 20971520" in site.ctl(*run, code=1, **USER)
    hold(OTHER, 24)
    assert "the setting max-mapped-bytes is 33554432; all users hold" in site.ctl(*run, code=1)


def test_silent_connections_count_and_are_given_back(site):
    daemon = site.daemon("--max-connections-per-user=12", "--listen=127.0.0.1:0")
    steady = site.steady_client()
    silent = [socket.socket(socket.AF_UNIX) for _ in range(20)]
    for connection in silent:
        connection.connect(str(site.socket))
    assert "the setting max-connections-per-user is 12" in site.sum(code=1)
    site.sum("--target", daemon.address)
    for connection in silent:
        connection.close()
    site.eventually(lambda: site.start("tensorctl", "info").wait() == 0)
    steady.finish()


def test_running_out_of_descriptors_refuses_only_newcomers(site):
    daemon = site.daemon("--listen=127.0.0.1:0")
    clients = [
        site.steady_client(),
        site.steady_client(way="grpc"),
        site.steady_client(daemon.address),
    ]
    resource.prlimit(daemon.pid, resource.RLIMIT_NOFILE, (100, 100))
    host, port = daemon.address.split(":")
    crowd = [socket.create_connection((host, int(port))) for _ in range(150)]
    site.eventually(lambda: "no descriptors to spare" in daemon.log())
    assert "its LimitNOFILE is 100" in site.sum(code=1)
    for client in clients:
        client.finish()
    for connection in crowd:
        connection.close()
    site.eventually(lambda: site.start("tensorctl", "info", "--target", daemon.address).wait() == 0)
    assert daemon.log().count("refused a connection") <= 10


def test_a_socket_that_lingers_does_not_hold_the_daemon(site):
    site.daemon()
    with (
        socket.create_server(("127.0.0.1", 0)) as deaf,
        socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as session,
    ):
        session.connect(f"{site.socket}.shm")
        with socket.create_connection(deaf.getsockname()) as lingering:
            lingering.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 1000))
            lingering.setblocking(False)
            lingering.send(bytes(64 << 20))
            # Stopped, so that the daemon's copy is the last to be closed.
            site.processes[0].send_signal(signal.SIGSTOP)
            socket.send_fds(
                session, [struct.pack("<4IQ", 0x44534E54, 1, 1, 0, 0)], [lingering.fileno()]
            )
        site.processes[0].send_signal(signal.SIGCONT)
        site.sum()


def idle_streams(channel, method, count, first=()):
    """Returns the calls, and an event that ends them."""
    end = threading.Event()

    def messages():
        yield from first
        end.wait()

    return [channel.stream_stream(method)(messages()) for _ in range(count)], end


def test_idle_reflection_streams_cannot_take_the_threads(site):
    with grpc.insecure_channel(site.daemon("--listen=127.0.0.1:0").address) as channel:
        calls, end = idle_streams(
            channel, "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo", 60
        )
        try:
            site.eventually(lambda: sum(call.is_active() for call in calls) <= 4)
        finally:
            end.set()


def test_a_stalled_stream_is_charged_for_all_that_it_holds(site):
    with grpc.insecure_channel(site.daemon("--listen=127.0.0.1:0").address) as channel:
        _calls, end = idle_streams(channel, "/tensord.v1.Tensord/RunStream", 3, [STREAM_OF_1MB])
        try:
            site.eventually(lambda: site.info()["counters"]["daemon_bytes"] >= 3 << 20)
        finally:
            end.set()


def test_a_stalled_stream_times_out(site):
    daemon = site.daemon("--listen=127.0.0.1:0", "--silence-timeout=0.3")
    with grpc.insecure_channel(daemon.address) as channel:
        calls, end = idle_streams(channel, "/tensord.v1.Tensord/RunStream", 3, [STREAM_OF_1MB])
        try:
            assert [call.code() for call in calls] == [grpc.StatusCode.CANCELLED] * 3
            site.eventually(lambda: site.info()["counters"]["daemon_bytes"] == 0)
        finally:
            end.set()


def test_a_stalled_stream_gives_way_to_a_call_that_waits(site):
    daemon = site.daemon("--listen=127.0.0.1:0", "--max-daemon-bytes=3M", "--silence-timeout=999")
    np.save(site.folder / "big.npy", np.ones(1 << 19, "f4"))
    with grpc.insecure_channel(daemon.address) as channel:
        calls, end = idle_streams(channel, "/tensord.v1.Tensord/RunStream", 1, [STREAM_OF_1MB])
        try:
            site.eventually(lambda: site.info()["counters"]["daemon_bytes"] > 0)
            site.ctl("run", "max", "big.npy", "-o", "/dev/null", "--target", daemon.address)
            assert calls[0].code() == grpc.StatusCode.CANCELLED
        finally:
            end.set()


@pytest.fixture
def memory_cap(site):
    """A cgroup of 128 MB."""
    site.need_root()
    groups = dict(line.split(":")[1:] for line in Path("/proc/self/cgroup").read_text().split())
    old = "memory" in groups
    parent = Path("/sys/fs/cgroup/memory" + groups["memory"] if old else "/sys/fs/cgroup")
    site.need(os.access(parent, os.W_OK), "it needs a cgroup tree that can be written")
    group = parent / site.folder.name
    group.mkdir()
    try:
        (group / ("memory.limit_in_bytes" if old else "memory.max")).write_text(str(128 << 20))
        yield ["sh", "-c", f'echo $$ >{group}/cgroup.procs && exec "$@"', "-"]
    finally:
        for process in site.processes:
            process.kill()
            process.wait()
        group.rmdir()


def test_under_a_memory_cap_calls_wait_and_the_daemon_lives(site, memory_cap):
    if b"__asan" in (site.folder / "tensord").read_bytes():
        pytest.skip("skipped: AddressSanitizer needs more than the cap")
    daemon = site.daemon("--listen=127.0.0.1:0", through=memory_cap)
    assert site.info()["limits"]["max_daemon_bytes"] == 32 << 20
    np.save(site.folder / "huge.npy", np.ones(200 << 18, "f4"))
    floor = ["tensorctl", "run", "floor", "-o", "/dev/null"]
    site.run(*floor, "huge.npy")  # Shared memory is the client's to pay for.
    assert "max-daemon-bytes" in site.run(*floor, "huge.npy", "--target", daemon.address, code=1)
    for size in range(1, 13):
        np.save(site.folder / f"{size}.npy", np.ones(size << 18, "f4"))
    runs = [site.start(*floor, f"{1 + i % 12}.npy", "--target", daemon.address) for i in range(36)]
    for run in runs:
        said = run.communicate(timeout=120)[0]
        assert run.returncode == 0 or "the setting max-grpc-calls" in said
    assert any(run.returncode == 0 for run in runs)


def connect_silently(daemon, count, source="127.0.0.1"):
    host, port = daemon.address.split(":")
    return [socket.create_connection((host, int(port)), 60, (source, 0)) for _ in range(count)]


def is_closed(connection):
    try:
        while connection.recv(4096, socket.MSG_DONTWAIT):
            pass
    except BlockingIOError:
        return False
    except ConnectionError:
        pass
    return True


def test_silent_peers_time_out_and_idle_callers_stay(site):
    daemon = site.daemon("--listen=127.0.0.1:0", "--silence-timeout=1")
    states = []
    with grpc.insecure_channel(daemon.address) as channel:
        channel.unary_unary("/tensord.v1.Tensord/Info")(b"")
        channel.subscribe(states.append)
        silent = connect_silently(daemon, 3)
        for connection in silent:
            connection.setblocking(False)
        silent[0].sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + bytes([0, 0, 0, 4, 0, 0, 0, 0, 0]))
        site.eventually(lambda: all(map(is_closed, silent)))
        assert states == [grpc.ChannelConnectivity.READY]


def test_one_address_cannot_take_the_remote_connections(site):
    flags = ["--listen=127.0.0.1:0", "--max-connections-per-user=12", "--silence-timeout=1000"]
    daemon = site.daemon(*flags)
    crowd = connect_silently(daemon, 40, "127.0.0.2")
    for connection in crowd:
        connection.setblocking(False)
    site.eventually(lambda: sum(map(is_closed, crowd)) == 34)
    site.sum("--target", daemon.address)
    for host in range(3, 9):
        crowd += connect_silently(daemon, 6, f"127.0.0.{host}")
    site.sum("--target", daemon.address)  # A silent connection makes way.
