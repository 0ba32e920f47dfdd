import pytest
from pages import examples_of, write_models


@pytest.mark.parametrize("page", ["README.md", "docs/python-client.md"])
def test_the_examples_run(td, page, monkeypatch, tmp_path):
    monkeypatch.setenv("TENSORD_TARGET", td.target)
    monkeypatch.chdir(tmp_path)
    examples = examples_of(page, "python")
    assert examples
    names = {}
    for example in examples:
        write_models(tmp_path, example)
        exec(example, names)
