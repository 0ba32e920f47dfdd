import pytest
import tensord


@pytest.fixture(scope="session")
def td():
    with tensord.spawn(threads=2, opencl_device="none") as connection:
        yield connection
