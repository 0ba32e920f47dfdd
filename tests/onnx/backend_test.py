"""Every one of ONNX's backend tests passes, or is refused as unimplemented.

$TENSORD_ONNX_CASES, a regular expression, chooses some by name.
"""

import os
import re

import cases
import numpy as np
import pytest
import tensord

CHOSEN = os.environ.get("TENSORD_ONNX_CASES")
# A little under what passes, so that losing an operator fails.
SUITES = {"debian": (cases.debian_cases, 550), "current": (cases.current_cases, 550)}


def compare(case, got, wanted):
    assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
    if wanted.dtype.kind in "iub":
        np.testing.assert_array_equal(got, wanted)
    elif wanted.dtype.name == "bfloat16":
        # ONNX's own runner allows these two units in the last place.
        np.testing.assert_allclose(got.astype("f4"), wanted.astype("f4"), 2**-6, case.atol)
    else:
        np.testing.assert_allclose(got, wanted, case.rtol, case.atol)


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
                compare(case, got, wanted)
    except tensord.Error as error:
        if error.code != "UNIMPLEMENTED":
            raise
        return str(error)
    return None


@pytest.mark.parametrize("suite", SUITES)
def test_backend(td, suite, capsys):
    load, least = SUITES[suite]
    passed, refused, failures = {"cpu": 0, "gpu": 0}, {"cpu": 0, "gpu": 0}, []
    for case in load():
        if CHOSEN and not re.search(CHOSEN, case.name):
            continue
        reasons = {}
        for device in passed:
            try:
                reasons[device] = check(case, td.target, device)
                (refused if reasons[device] else passed)[device] += 1
            except (AssertionError, tensord.Error) as error:
                failures.append(f"{case.name} on {device}: {' '.join(str(error).split())[:400]}")
        on_gpu_alone = reasons.get("gpu") if reasons.get("cpu") is None else None
        if on_gpu_alone and not re.search("top_k|nms|f64", on_gpu_alone):
            failures.append(f"{case.name} is refused on gpu alone: {on_gpu_alone}")
    with capsys.disabled():
        for device in passed:
            print(f"\n{suite} on {device}: {passed[device]} pass, {refused[device]} are refused")
    assert not failures, "\n".join(failures)
    assert CHOSEN or min(passed.values()) >= least
