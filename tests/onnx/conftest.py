import pytest
import tensord


@pytest.fixture(scope="session")
def td(tmp_path_factory):
    # The session's other daemons use the same OpenCL binaries.
    with tensord.spawn(threads=2, cache_dir=tmp_path_factory.getbasetemp() / "cache") as connection:
        yield connection


@pytest.fixture(params=["cpu", "gpu"])
def device(request):
    return request.param
