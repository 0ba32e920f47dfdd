import socket

import numpy as np
import pytest
import tensord
from skipping import need


@pytest.fixture(scope="session")
def address():
    with socket.create_server(("127.0.0.2", 0)) as free:
        return f"127.0.0.2:{free.getsockname()[1]}"


@pytest.fixture(scope="session")
def td(address, tmp_path_factory):
    cache = tmp_path_factory.mktemp("cache")
    with tensord.spawn(
        threads=2, opencl_device="none", listen=address, cache_dir=cache
    ) as connection:
        yield connection


@pytest.fixture(scope="session")
def with_opencl(tmp_path_factory):
    # The session's other daemons use the same OpenCL binaries.
    with tensord.spawn(threads=2, cache_dir=tmp_path_factory.getbasetemp() / "cache") as connection:
        need(connection.info().opencl_device, "there is no OpenCL device")
        yield connection


@pytest.fixture(params=["cpu", "gpu"])
def on(request):
    """A connection, and one of its devices."""
    device = request.param
    return request.getfixturevalue("td" if device == "cpu" else "with_opencl"), device


@pytest.fixture(scope="session")
def remote(td, address):
    with tensord.connect(address) as connection:
        yield connection


@pytest.fixture
def slow(td):
    """Zero strides make a few bytes into seconds of work, for prod."""
    return np.broadcast_to(td.zeros(2047, "f2"), (1 << 20, 2047))
