"""Every one of ONNX's backend tests passes, or is refused as unimplemented.

$TENSORD_ONNX_CASES, a regular expression, chooses some by name.
"""

import collections
import os
import re

import cases
import numpy as np
import pytest
import tensord

CHOSEN = os.environ.get("TENSORD_ONNX_CASES")
BOTH = "pass on both devices"
# A little under what passes, so that losing an operator fails.
SUITES = {"debian": (cases.debian_cases, 740), "current": (cases.current_cases, 1300)}


def compare(case, got, wanted, device):
    assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape), device
    if wanted.dtype.kind in "iub":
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
    if check(case, target, "cpu"):
        return "are refused"
    reason = check(case, target, "gpu")
    assert not reason or re.search("top_k|nms|f64", reason), reason
    return "pass on the CPU and are refused on the GPU" if reason else BOTH


@pytest.mark.parametrize("suite", SUITES)
def test_backend(td, suite, capsys):
    load, least = SUITES[suite]
    counts, failures = collections.Counter(), []
    for case in load():
        try:
            if not CHOSEN or re.search(CHOSEN, case.name):
                counts[outcome(case, td.target)] += 1
        except (AssertionError, tensord.Error) as error:
            failures.append(f"{case.name}: {' '.join(str(error).split())[:400]}")
    with capsys.disabled():
        print(f"\n{suite}:", ", ".join(f"{count} {what}" for what, count in counts.most_common()))
    assert not failures, "\n".join(failures)
    assert CHOSEN or counts[BOTH] >= least
