import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("page", ["README.md", "docs/python-client.md"])
def test_the_examples_run(td, page, monkeypatch):
    monkeypatch.setenv("TENSORD_TARGET", td.target)
    examples = re.findall(
        r"^```python\n(.*?)^```", (ROOT / page).read_text(), re.MULTILINE | re.DOTALL
    )
    assert examples
    names = {}
    for example in examples:
        exec(example, names)
