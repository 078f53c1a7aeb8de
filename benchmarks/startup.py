"""From launch to exit: help, the first frame, and compiling. Each time is the median of three, but for compiling."""

import os
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from importlib.metadata import entry_points
from pathlib import Path

from inputs import scan, workspace
from measure import COST_HEADINGS, Cost, devices, ovrl, run

HELP_SECONDS, FIRST_FRAME_SECONDS = 0.5, 2.0
# It leaves as soon as it has the frame: Python takes a while to unload torch.
FIRST_FRAME = """
import os, sys, ovrl
ovrl.render(ovrl.load_scene(sys.argv[1]), [4, 1.25, 3], 0, device=sys.argv[2]).rgb.cpu()
os._exit(0)
"""


def median(measure: Callable[[], Cost]) -> Cost:
    return sorted(measure() for _ in range(3))[1]


def report(label: str, cost: Cost, target: float | None = None) -> None:
    verdict = "" if target is None else f"  {'within' if cost.seconds <= target else 'OVER'} the {target:g} s target"
    print(f"{label:52}{cost}{verdict}")


def python(*words: object) -> Cost:
    return run([sys.executable, *words])


def measure_help() -> None:
    report("import ovrl", median(partial(python, "-c", "import ovrl")))
    report("ovrl --help", median(partial(ovrl, "--help")), HELP_SECONDS)
    slowest = max((ovrl(entry.name, "--help"), entry.name) for entry in entry_points(group="ovrl.commands"))[1]
    report(f"ovrl {slowest} --help, the slowest of them", median(partial(ovrl, slowest, "--help")))


def measure_compiling() -> None:
    kernels = Path(__file__).with_name("every_kernel.py")
    report("every kernel, with none compiled yet", python(kernels))
    report("the same in a second process, which compiles none", python(kernels, "--none"))


def measure_first_frame(scene: Path) -> None:
    report("import torch, which a frame needs", median(partial(python, "-c", "import os, torch; os._exit(0)")))
    report("first frame of the benchmark scene, from its file", python("-c", FIRST_FRAME, scene, "cpu"))
    for device in devices():
        cost = median(partial(python, "-c", FIRST_FRAME, scene, device))
        report(f"first frame once it is prepared, {device}", cost, FIRST_FRAME_SECONDS)


if __name__ == "__main__":
    with workspace() as folder, tempfile.TemporaryDirectory() as kernel_cache:
        benchmark_scene = scan(folder, "benchmark")
        os.environ.update(NUMBA_CACHE_DIR=kernel_cache, TRITON_CACHE_DIR=kernel_cache)
        print(f"{'':52}{COST_HEADINGS}")
        measure_help()
        measure_compiling()
        measure_first_frame(benchmark_scene)
