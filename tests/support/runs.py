"""Made-up runs of the benchmark, whose scores are known."""

import numpy as np

from wgfuse.bench import report
from wgfuse.bench.protocol import CONTROL, SIZES, TRANSFORMER

DEVICE = {
    "gpu": "NVIDIA GeForce RTX 4070",
    "driver": "580.1",
    "backend": "Vulkan",
    "software": False,
    "browser": "native",
    "browser_version": None,
    "os": "Linux",
}
IN_CHROME = {"browser": "Chrome", "browser_version": 156, "backend": "WebGPU", "driver": ""}


def made_up(seed=0, score=100.0, speedup=8.0, dispatch_us=30.0, size="full", noise=1e-4, **device):
    """A dispatch takes ten times as long alone, and a tenth as long in one pass."""
    random, shape = np.random.default_rng(seed), SIZES[size]

    def series(each, **parts):
        repeats = int(0.1 / each) + 1
        seconds = repeats * each * np.exp(noise * random.standard_normal(shape.rounds))
        found = {"seconds": seconds, **{name: share * seconds for name, share in parts.items()}}
        lists = {name: [float(f"{it:.6g}") for it in times] for name, times in found.items()}
        return {"repeats": repeats, **lists}

    workloads = {}
    for name, work in shape.work.items():
        fused = 1e-3 if name in (CONTROL, TRANSFORMER) else work.total / score / 1e6
        dispatches = work.steps * (14 if name == TRANSFORMER else 1)
        workloads[name] = {
            "fused": series(fused) | {"dispatches": 1},
            "unfused": series(fused * (1 if name == CONTROL else speedup)),
        }
        workloads[name]["unfused"]["dispatches"] = dispatches
    chain = 1e-6 * dispatch_us * shape.chain
    passes = int(0.1 / (chain / 10)) + 1
    overhead = {
        "single": series(1e-5 * dispatch_us),
        "submits": series(chain, host_seconds=0.9),
        "one_pass": series(chain / 10, host_seconds=0.8, gpu_seconds=0.5 / passes),
    }
    timings = {"timer_seconds": 1e-9, "discarded_rounds": 0}
    return report.head(size, "0.1.0") | {
        "device": DEVICE | device,
        "timings": timings | {"workloads": workloads, "overhead": overhead},
    }


def changed(run, path, value):
    """With that value at a path such as "device.gpu". A function gets the old one."""
    key, _, rest = path.partition(".")
    if rest:
        return {**run, key: changed(run[key], rest, value)}
    return {**run, key: value(run[key]) if callable(value) else value}


def flat(tree, path=""):
    """For `pytest.approx`, which takes no nesting."""
    if not isinstance(tree, dict):
        return {path: tree}
    return {k: v for key, each in tree.items() for k, v in flat(each, f"{path}.{key}").items()}
