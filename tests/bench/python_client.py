"""What calling from Python costs, against C++ and against NumPy."""

import importlib
import time
from functools import partial
from statistics import geometric_mean, median

import numpy as np
import peers
from harness import Bench, main, medians, report
from workloads import WORKLOADS

from kernels import timer

tensord = importlib.import_module("tensord")


def small(b: Bench) -> None:
    with b.daemon("--opencl-device=none"), tensord.connect(b.target) as td:
        x, y, floor = td.zeros(16, "f4"), td.zeros(16, "f4"), td.floor.prepare()

        def timed(work: peers.Work) -> float:
            times = []
            for _ in range(20_000):
                start = time.perf_counter()
                work()
                times.append(time.perf_counter() - start)
            return median(times) * 1e6

        cpp, prepared, method = medians(
            lambda: b.bench("floor", b.ones(16))["p50_us"],
            lambda: timed(lambda: floor(x, out=y)),
            lambda: timed(lambda: td.floor(x)),
        )
    figure = (
        f"{prepared:.1f} us against {cpp:.1f} from C++; {method:.1f} as a method with a new output"
    )
    report("a prepared floor of 16 floats", figure, "10 us more", prepared <= cpp + 10)


def workloads(b: Bench) -> None:
    leads = {}
    with b.daemon("--threads=1", "--opencl-device=none"), tensord.connect(b.target) as td:
        for case in WORKLOADS:
            x = case.memory()
            attributes: dict[str, object] = {} if case.op == "floor" else {"axis": case.axis}
            if case.keeps_integers:
                attributes["dtype"] = case.numpy_type.type
            if case.op == "reorg":
                attributes = {"stride": 2, "layout": "nchw" if case.axis == 1 else "nhwc"}
            call = partial(getattr(td, case.op), td.array(x), **attributes)
            result = call()
            peers.check(case, x, result)
            own, peer = medians(
                timer(partial(call, out=result)), timer(peers.with_numpy(case, x, result)), rounds=7
            )
            leads[case.name] = peer / own
    least = min(leads, key=lambda name: leads[name])
    mean = geometric_mean(leads.values())
    figure = f"{mean:.1f} in the geometric mean; {leads[least]:.2f} for {least}"
    report("lead over NumPy, from Python", figure, "0.9 on each", leads[least] >= 0.9)


if __name__ == "__main__":
    np.seterr(all="ignore")
    main(__doc__, [small, workloads])
