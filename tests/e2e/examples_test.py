"""Each line of the manual's examples that starts with tensorctl, on a daemon of the test's own."""

import re
import shlex

import numpy as np
import pytest
from pages import PAGES, examples_of, write_models
from PIL import Image


def commands_of(page):
    text = "".join(examples_of(page, "sh")).replace("\\\n", " ")
    return re.findall(r"^tensorctl .*", text, re.MULTILINE)


# The commands of service.md are for an installed daemon, and run in tests/package.
@pytest.mark.parametrize("page", [p for p in PAGES if commands_of(p) and p != "docs/service.md"])
def test_the_commands_run(site, page):
    commands = commands_of(page)
    random = np.random.default_rng(0)
    Image.fromarray(random.integers(0, 256, (300, 400, 3), "u1")).save(site.folder / "photo.jpg")
    np.save(site.folder / "logits.npy", random.random((21, 33, 33), "f4"))
    np.save(site.folder / "input.npy", random.random((1, 3, 224, 224), "f4"))
    (site.folder / "labels.txt").write_text("".join(f"class {i}\n" for i in range(1000)))
    write_models(site.folder, " ".join(commands))
    site.daemon(opencl=any("gpu" in command for command in commands))
    for command in commands:
        words = shlex.split(command, comments=True)
        assert not any(word.startswith("--target") for word in words)
        site.run(*words, *["--seconds=0.05"] * (words[1] == "bench" and "--seconds" not in words))
        assert "-o" not in words or (site.folder / words[words.index("-o") + 1]).exists()
