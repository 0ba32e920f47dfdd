"""The example of docs/c-client.md."""

from conftest import build_and_run
from pages import examples_of


def test_the_example_holds(tmp_path, capfd):
    (example,) = examples_of("docs/c-client.md", "c")
    (tmp_path / "main.c").write_text(example)
    build_and_run(tmp_path / "main.c")
    assert capfd.readouterr().out == "0.7\n"
