import pytest
import tensord


@pytest.fixture(scope="session")
def td(tmp_path_factory):
    with tensord.spawn(threads=2, cache_dir=tmp_path_factory.mktemp("cache")) as connection:
        yield connection
