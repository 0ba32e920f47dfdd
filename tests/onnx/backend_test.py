"""Every one of ONNX's backend tests passes, but for the refusals that refused/ lists by name.

$TENSORD_ONNX_CASES, a regular expression, chooses some by name.
"""

import collections
import os
import re
from pathlib import Path

import cases
import numpy as np
import pytest
import tensord

CHOSEN = os.environ.get("TENSORD_ONNX_CASES")
SUITES = {"debian": cases.debian_cases, "current": cases.current_cases}
PASSES, REFUSED, REFUSED_ON_GPU = "passes", "is refused", "is refused on the GPU alone"


def compare(case, got, wanted, device):
    assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape), device
    if case.name.startswith("test_bernoulli"):
        # It expects the draws of NumPy's generator. random_test.py checks how ours are distributed.
        assert set(got.flat) <= {0, 1}, device
    elif case.name.startswith("test_dft_inverse"):
        # Where the exact result is 0, it expects the 1.9e-7 that NumPy's own rounding gives.
        np.testing.assert_allclose(got, wanted, case.rtol, 3e-7, err_msg=device)
    elif wanted.dtype.kind in "iub":
        np.testing.assert_array_equal(got, wanted, device)
    elif wanted.dtype.name == "bfloat16":
        # ONNX's own runner allows these two units in the last place.
        np.testing.assert_allclose(
            got.astype("f4"), wanted.astype("f4"), 2**-6, case.atol, err_msg=device
        )
    else:
        np.testing.assert_allclose(got, wanted, case.rtol, case.atol, err_msg=device)


def check(case, target, device):
    """Returns why the case is refused, or None if it passes."""
    try:
        session = tensord.InferenceSession(
            case.model.SerializeToString(), target=target, device=device
        )
        names = [port.name for port in session.get_inputs()]
        assert case.data_sets
        for inputs, outputs in case.data_sets:
            results = session.run(None, dict(zip(names, inputs, strict=True)))
            for got, wanted in zip(results, outputs, strict=True):
                compare(case, got, wanted, device)
    except tensord.Error as error:
        if error.code != "UNIMPLEMENTED":
            raise
        return str(error)
    return None


def outcome(case, target):
    """One of the three outcomes, and the reason for it."""
    if reason := check(case, target, "cpu"):
        return REFUSED, reason
    reason = check(case, target, "gpu")
    return REFUSED_ON_GPU if reason else PASSES, reason


def listed_refusals(suite):
    folder = Path(__file__).parent / "refused"
    files = {REFUSED: f"{suite}.txt", REFUSED_ON_GPU: f"{suite}_on_gpu.txt"}
    return {name: how for how in files for name in (folder / files[how]).read_text().split()}


@pytest.mark.parametrize("suite", SUITES)
def test_backend(td, suite, capsys):
    refusals = listed_refusals(suite)
    counts, failures = collections.Counter(), []
    for case in SUITES[suite]():
        wanted = refusals.pop(case.name, PASSES)
        if CHOSEN and not re.search(CHOSEN, case.name):
            continue
        try:
            got, reason = outcome(case, td.target)
            counts[got] += 1
            assert got == wanted, f"the lists say that it {wanted}, but it {got}: {reason}"
        except (AssertionError, tensord.Error) as error:
            failures.append(f"{case.name}: {' '.join(str(error).split())[:400]}")
    with capsys.disabled():
        print(f"\n{suite}:", ", ".join(f"{what}: {count}" for what, count in counts.most_common()))
    assert not failures, "\n".join(failures)
    assert not refusals, "these are listed, but the suite has no such cases"
