"""A daemon of one's own."""

import os
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tensord._connection import Connection, connect
from tensord._errors import from_status

# Ends the daemon when standard input closes, as it does however this process dies.
_TIED_TO_INPUT = 'exec 3<&0; { read -r _ <&3; kill $$; } >/dev/null 2>&1 & exec "$@"'


@contextmanager
def spawn(**settings: object) -> Iterator[Connection]:
    """Runs a private daemon for the length of a `with` block, and connects to it.

    `settings` are the daemon's, as in spawn(threads=2, opencl_device="none"). The connection's
    `target` lets other processes of this user connect too.
    """
    # A socket's path must be short, which $TMPDIR may not be.
    with tempfile.TemporaryDirectory(prefix="tensord-", dir="/tmp") as folder:
        log, owner = Path(folder, "log"), os.getpid()
        flags = [f"--{key.replace('_', '-')}={value}" for key, value in settings.items()]
        command = [
            "sh",
            "-c",
            _TIED_TO_INPUT,
            "-",
            str(Path(__file__).with_name("tensord")),
            f"--socket={folder}/s",
            *flags,
        ]
        # In a session of its own, so that Ctrl-C reaches only this process.
        with log.open("wb") as file:
            daemon = subprocess.Popen(
                command,
                env={**os.environ, "STATE_DIRECTORY": folder},
                stdin=subprocess.PIPE,
                stdout=file,
                stderr=file,
                start_new_session=True,
            )
        try:
            while b"serving on unix" not in log.read_bytes():
                if daemon.poll() is not None:
                    code = b"INVALID_ARGUMENT: " if daemon.returncode == 2 else b"UNAVAILABLE: "
                    raise from_status(code + log.read_bytes().strip())
                time.sleep(0.005)
            with connect(f"unix:{folder}/s", reconnect_timeout=0) as connection:
                yield connection
        finally:
            if os.getpid() == owner:
                daemon.communicate(b"\n")
