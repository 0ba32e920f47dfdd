import pytest
from pages import PAGES, examples_of, write_models


@pytest.mark.parametrize("page", [page for page in PAGES if examples_of(page, "python")])
def test_the_examples_run(td, page, monkeypatch, tmp_path):
    monkeypatch.setenv("TENSORD_TARGET", td.target)
    monkeypatch.chdir(tmp_path)
    names = {}
    for example in examples_of(page, "python"):
        write_models(tmp_path, example)
        exec(example, names)
