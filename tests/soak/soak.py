"""Makes checked requests from many processes, kills them and the daemon, and looks for leaks.

It holds the daemon's sockets, as systemd does. Leaks are measured on the last daemon: between a
pause after it has warmed up, and the end.
"""

import argparse
import json
import os
import random
import selectors
import signal
import socket
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

Process = subprocess.Popen[bytes]
REQUESTS_PER_BYTE = 10
HANG_SECONDS = 60


@dataclass
class Plan:
    requests: int = 1_000_000
    clients: int = 32
    client_kills: int = 1000
    daemon_kills: int = 20
    pause_seconds: int = 30


class Daemon:
    def __init__(self, build: Path, folder: Path) -> None:
        self.build, self.folder, self.target = build, folder, f"unix:{folder}/s"
        self.sockets = []
        for name, kind in (("s", socket.SOCK_STREAM), ("s.shm", socket.SOCK_SEQPACKET)):
            self.sockets.append(socket.socket(socket.AF_UNIX, kind))
            self.sockets[-1].bind(str(folder / name))
            self.sockets[-1].listen(4096)
        # Another address than clients' own, so that none of them can take the port.
        with socket.create_server(("127.0.0.2", 0)) as free:
            self.address = f"127.0.0.2:{free.getsockname()[1]}"
        self.start()

    def start(self) -> None:
        a, b = (s.fileno() for s in self.sockets)
        script = f'LISTEN_FDS=2 LISTEN_PID=$$ exec "$@" 50<&{a} 51<&{b} {a}<&- {b}<&- 3<&50- 4<&51-'
        command = [
            "bash",
            "-c",
            script,
            "-",
            f"{self.build}/bin/tensord",
            f"--listen={self.address}",
        ]
        command += [f"--cache-dir={self.folder}/cache", "--opencl-device=none"]
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen(command, pass_fds=(a, b), stderr=log)

    def restart(self) -> None:
        self.process.kill()
        self.process.wait()
        self.start()

    def usage(self) -> dict[str, int]:
        own = Path(f"/proc/{self.process.pid}")
        maps = (own / "maps").read_text().splitlines()
        return {
            "descriptors": len(list((own / "fd").iterdir())),
            "file mappings": sum(" /" in line for line in maps),
            "other mappings": sum(" /" not in line for line in maps),
            "threads": len(list((own / "task").iterdir())),
            "resident KB": int((own / "statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")
            >> 10,
        }

    def settled_usage(self) -> dict[str, int]:
        """Once it has let go of the clients, and has tidied its spare memory."""
        info = [f"{self.build}/bin/tensorctl", "--target", self.address, "info", "--json"]
        time.sleep(12)
        counters = json.loads(subprocess.check_output(info))["counters"]
        names = "sessions buffers mapped_bytes daemon_bytes bound_nodes grpc_calls runs_in_flight"
        if any(counters[name] for name in names.split()) or counters["connections"] != 1:
            sys.exit(f"with no clients left, the daemon still counts {counters}")
        time.sleep(0.5)
        return self.usage()


class Crowd:
    def __init__(self, daemon: Daemon, size: int) -> None:
        self.daemon, self.size, self.random = daemon, size, random.Random(0)
        self.selector = selectors.DefaultSelector()
        self.heard: dict[Process, float] = {}
        self.requests = self.kills = 0

    def spawn(self, way: str) -> Process:
        target = self.daemon.address if way == "tcp" else self.daemon.target
        command = [
            f"{self.daemon.build}/tests/soak_client",
            target,
            way,
            str(self.random.getrandbits(32)),
        ]
        client = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.selector.register(client.stdout or -1, selectors.EVENT_READ, client)
        self.heard[client] = time.monotonic()
        return client

    def spawn_any(self) -> None:
        self.spawn(self.random.choice(["ring", "ring", "grpc", "tcp"]))

    def end(self, client: Process, kill: bool) -> None:
        self.selector.unregister(client.stdout or -1)
        del self.heard[client]
        if kill:
            client.kill()
        client.communicate(timeout=HANG_SECONDS)
        if client.returncode not in (0, -signal.SIGKILL):
            sys.exit(f"a client failed with {client.returncode}")

    def listen(self, paused: Process | None = None) -> None:
        for key, _ in self.selector.select(0.05):
            progress = os.read(key.fd, 4096)
            if not progress:
                sys.exit(f"a client ended with {key.data.wait()}")
            self.requests += REQUESTS_PER_BYTE * len(progress)
            self.heard[key.data] = time.monotonic()
        if self.daemon.process.poll() is not None:
            sys.exit(f"the daemon ended with {self.daemon.process.returncode}")
        for client, when in self.heard.items():
            if client is not paused and time.monotonic() - when > HANG_SECONDS:
                sys.exit(f"a client hangs: {client.args!r}")

    def run(self, requests: int, client_kills: int, daemon_kills: int = 0, pause: int = 0) -> None:
        """The first client is never killed. With `pause`, the second is stopped for that long."""
        steady, paused = self.spawn("ring"), self.spawn("ring")
        for _ in range(self.size - 2):
            self.spawn_any()
        start, killed, restarts, resume_at = self.requests, 0, 0, None
        while (
            self.requests - start < requests
            or killed < client_kills
            or restarts < daemon_kills
            or pause
        ):
            self.listen(paused if pause else None)
            done = (self.requests - start) / requests
            if killed < min(done, 1) * client_kills:
                self.end(
                    self.random.choice([c for c in self.heard if c not in (steady, paused)]),
                    kill=True,
                )
                self.spawn_any()
                killed += 1
            if (
                restarts < min(done * (daemon_kills + 1) - 1, daemon_kills)
                and killed >= restarts * client_kills / daemon_kills
            ):
                self.daemon.restart()
                restarts += 1
            if pause and resume_at is None and done > 0.1:
                paused.send_signal(signal.SIGSTOP)
                resume_at = time.monotonic() + pause
            elif pause and resume_at is not None and time.monotonic() > resume_at:
                paused.send_signal(signal.SIGCONT)
                self.heard[paused], pause = time.monotonic(), 0
        self.kills += killed
        for client in list(self.heard):
            self.end(client, kill=False)


def soak(daemon: Daemon, crowd: Crowd, plan: Plan) -> None:
    began = time.monotonic()
    crowd.run(plan.requests * 3 // 10, plan.client_kills * 3 // 10, plan.daemon_kills)
    crowd.run(plan.requests // 10, plan.client_kills // 10)
    before = daemon.settled_usage()
    crowd.run(plan.requests * 6 // 10, plan.client_kills * 6 // 10, pause=plan.pause_seconds)
    after = daemon.settled_usage()
    print(
        f"{crowd.requests:,} checked requests from {plan.clients} processes, "
        f"with {crowd.kills:,} client kills and {plan.daemon_kills} daemon kills, "
        f"in {time.monotonic() - began:.0f} s"
    )
    print(*(f"{name}: {before[name]} -> {after[name]}" for name in before), sep="\n")
    # A sanitizer keeps freed memory, and maps its own.
    if b"__asan" in (daemon.build / "bin/tensord").read_bytes():
        del before["other mappings"], before["resident KB"]
    # gRPC keeps spare threads, and glibc their stacks and heaps, from the busiest moment.
    spare = {"threads": 3, "other mappings": 16, "resident KB": before.get("resident KB", 0) // 10}
    if leaks := [name for name in before if after[name] > before[name] + spare.get(name, 0)]:
        sys.exit(f"the daemon has more than it started with: {', '.join(leaks)}")
    daemon.process.terminate()
    if daemon.process.wait(HANG_SECONDS) != 0:
        sys.exit("the daemon did not exit with 0")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path(__file__).parents[2] / "build")
    parser.add_argument("--short", action="store_true", help="a tenth of the length")
    args = parser.parse_args()
    plan = Plan(100_000, 32, 100, 4, 3) if args.short else Plan()
    with tempfile.TemporaryDirectory() as folder:
        daemon = Daemon(args.build.resolve(), Path(folder))
        crowd = Crowd(daemon, plan.clients)
        try:
            soak(daemon, crowd, plan)
        except BaseException:
            print((daemon.folder / "log").read_text()[-3000:], file=sys.stderr)
            raise
        finally:
            for process in [*crowd.heard, daemon.process]:
                process.kill()
                process.wait()


if __name__ == "__main__":
    main()
