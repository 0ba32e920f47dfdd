"""Published models outlive the daemon."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from small_models import model, node

USER = {"user": 60001, "group": 60001, "extra_groups": [60010]}
OTHER = {"user": 60002, "group": 60002, "extra_groups": [60010]}


def publish(site, name, factor, **options):
    ports = {"x": ("float32", ["n", 100])}, {"y": ("float32", ["n", 100])}
    weights = factor * np.eye(100, dtype="f4")
    (site.folder / "m.onnx").write_bytes(model([node("MatMul", "x w", "y")], *ports, w=weights))
    return site.ctl("load", name, "m.onnx", **options)


def factor_of(site, name):
    site.ctl("run", f"model:{name}", "x.npy", "-o", "y.npy")
    return np.load(site.folder / "y.npy")[0, 0] / 1.5


def restart(site, daemon, *flags):
    daemon.kill()
    daemon.wait()
    return site.daemon(*flags)


def names(site):
    return [each["name"] for each in json.loads(site.ctl("models", "--json"))["models"]]


def test_models_come_back_as_they_were_last_left(site):
    daemon = site.daemon()
    for name, factor in (("a", 2), ("b", 3), ("c", 4), ("a", 5)):
        publish(site, name, factor)
    site.ctl("unload", "c")
    listed = site.ctl("models", "--json")
    restart(site, daemon)
    assert (factor_of(site, "a"), factor_of(site, "b")) == (5, 3)
    assert site.ctl("models", "--json") == listed


def test_a_name_stays_its_owners(site):
    site.need_root()

    def open_to_the_group():
        for path in site.socket.parent.glob("s*"):
            os.chown(path, -1, 60010)

    daemon = site.daemon()
    open_to_the_group()
    publish(site, "sound", 2, **USER)
    publish(site, "damaged", 2, **USER)
    (site.folder / "state/models/damaged.60001.model").write_bytes(b"")
    restart(site, daemon)
    open_to_the_group()
    for name in ("sound", "damaged"):
        assert "published by uid 60001" in publish(site, name, 3, code=1, **OTHER)
        assert "published by uid 60001" in site.ctl("unload", name, code=1, **OTHER)
    assert factor_of(site, "sound") == 2
    publish(site, "damaged", 4, **USER)
    assert factor_of(site, "damaged") == 4


def flipped(data, at):
    return data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]


@pytest.mark.parametrize(
    ("damage", "says"),
    [
        (lambda data: data[:-1], "ends too soon"),
        (lambda data: flipped(data, len(data) - 9), "weights do not match"),
        (lambda data: flipped(data, 30), "program does not match"),
        (lambda data: data.replace(b"model-1", b"model-2"), "a later release"),
    ],
)
def test_a_damaged_entry_is_named_and_costs_only_itself(site, damage, says):
    daemon = site.daemon()
    publish(site, "a", 2)
    publish(site, "b", 3)
    (path,) = (site.folder / "state/models").glob("a.*")
    path.write_bytes(damage(path.read_bytes()))
    daemon = restart(site, daemon)
    assert names(site) == ["b"] and factor_of(site, "b") == 3
    refusal = site.ctl("run", "model:a", "x.npy", code=1)
    for said in (daemon.log(), refusal, site.ctl("doctor", code=1)):
        assert path.name in said and says in said
    site.ctl("unload", "a")
    assert not path.exists()


def test_a_model_that_cannot_be_stored_is_not_published(site):
    site.daemon()
    publish(site, "a", 2)
    (site.folder / "state/models/.draft").mkdir()
    assert "state-dir" in publish(site, "a", 3, code=1)
    assert factor_of(site, "a") == 2


def test_no_state_dir_keeps_nothing(site):
    daemon = site.daemon("--state-dir=none")
    publish(site, "a", 2)
    restart(site, daemon, "--state-dir=none")
    assert names(site) == [] and not list(site.folder.rglob("*.model"))


def test_format_1_is_read(site):
    """The file holds y = x * [2], as the first release with this format wrote it."""
    (site.folder / "state/models").mkdir(parents=True)
    shutil.copy(Path(__file__).with_name("twice.0.model"), site.folder / "state/models")
    site.daemon()
    assert factor_of(site, "twice") == 2
