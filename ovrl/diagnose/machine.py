"""Checks of the machine for `ovrl doctor`. Each imports what it tests, so that a broken package is a finding."""

import os
import platform
import shutil
import tempfile
from collections.abc import Iterator
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Literal

from ovrl.diagnose.findings import Finding, guarded
from ovrl.errors import OvrlError
from ovrl.files import cache_folder
from ovrl.render.toolchain import check_triton
from ovrl.runs.folders import RUNS
from ovrl.scenes.datasets import absolute, find_scenes
from ovrl.sim.backend import SimName

MIN_FREE_GB = 2
ROOMY_GB = 100
MIN_SHARED_MEMORY_GB = 1
SHARED_MEMORY = Path("/dev/shm")


def check_versions() -> Iterator[Finding]:
    packages = ", ".join(f"{name} {version(name)}" for name in ("ovrl", "torch", "numba", "ray", "lightning", "timm"))
    system = f"Python {platform.python_version()} on {platform.system()}, {os.cpu_count()} cores"
    yield Finding("ok", "versions", f"{packages}; {system}")


def _free_gigabytes(folder: Path, fix: str) -> float:
    """Space where `folder` is or would be made. Raises unless a run could write there."""
    existing = next(each for each in (absolute(folder), *absolute(folder).parents) if each.exists())
    try:
        tempfile.TemporaryFile(dir=existing).close()
    except OSError as error:
        raise OvrlError(f"{folder} cannot be written ({error.strerror}); {fix}.") from error
    free = shutil.disk_usage(existing).free / 1e9
    if free < MIN_FREE_GB:
        raise OvrlError(f"{folder} has {free:.1f} GB free; free some space, or {fix}.")
    return free


def check_cache() -> Iterator[Finding]:
    folder = cache_folder("")
    free = _free_gigabytes(folder, "set OVRL_CACHE to another folder")
    used = sum(file.stat().st_size for file in folder.rglob("*") if file.is_file()) / 1e9
    yield Finding("ok", "cache", f"{folder} holds {used:.1f} GB, and has {free:,.0f} GB free")


def check_disk(out: Path | None) -> Iterator[Finding]:
    folder = out or RUNS
    free = _free_gigabytes(folder, "give commands another folder as --out")
    if free < ROOMY_GB:
        yield Finding("note", "disk", f"{folder} has {free:.0f} GB free: enough for the demo, maybe not for HGSP")
    else:
        yield Finding("ok", "disk", f"{folder} has {free:,.0f} GB free")
    if SHARED_MEMORY.is_dir() and (size := shutil.disk_usage(SHARED_MEMORY).total / 1e9) < MIN_SHARED_MEMORY_GB:
        fix = "in Docker, pass --shm-size=8g"
        yield Finding("note", "disk", f"{SHARED_MEMORY} holds {size:.2f} GB, little for data-loading workers; {fix}")


def check_frame(sim: SimName, device: str, name: str = "the embedded simulator") -> Iterator[Finding]:
    from ovrl.diagnose.card import check_card, render_card

    check_card(render_card(sim, device))
    yield Finding("ok", device if sim == "embedded" else "habitat-sim", f"{name} renders the test frame correctly")


def check_gpus() -> Iterator[Finding]:
    import torch

    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    try:
        check_triton()
    except OvrlError as error:
        yield Finding("FIX" if count else "note", "compiler", str(error) if count else f"for a GPU only: {error}")
    else:
        yield Finding("ok", "compiler", "Triton, a C compiler and Python.h are in place")
        for index in range(count):
            gpu = torch.cuda.get_device_properties(index)
            name = f"{gpu.name} ({gpu.total_memory / 1e9:.0f} GB)"
            yield from guarded(f"cuda:{index}", check_frame("embedded", f"cuda:{index}", name))
    if count:
        return
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        yield Finding("note", "gpu", "CUDA_VISIBLE_DEVICES hides every GPU, so everything runs on the CPU")
    elif not Path("/dev/nvidia0").exists():
        yield Finding("note", "gpu", "none found, so everything runs on the CPU")
    elif torch.version.cuda is None:
        yield Finding("FIX", "gpu", "there is an NVIDIA GPU, but this torch has no CUDA; install torch's CUDA build.")
    else:
        fix = "update the driver, or install a torch built for the CUDA version that nvidia-smi shows"
        yield Finding("FIX", "gpu", f"torch's CUDA {torch.version.cuda} cannot use the NVIDIA GPU; {fix}.")


def check_habitat_sim(required: bool, scenes: Path | None, up: Literal["y", "z"] | None) -> Iterator[Finding]:
    if not required and find_spec("habitat_sim") is None:
        yield Finding("note", "habitat-sim", "not installed; only --sim habitat needs it")
        return
    import torch

    from ovrl.sim.habitat.agreement import compare_backends
    from ovrl.sim.habitat.backend import check_habitat

    device = "cuda" if torch.cuda.is_available() else "cpu"
    yield from check_frame("habitat", device, f"version {check_habitat(device)}")
    if scenes is not None:
        scene = find_scenes(scenes)[0]
        agreement = compare_backends(scene.path, up)
        figures = "; ".join(f"{label} {value}" for label, value in agreement.rows())
        if agreement.close:
            yield Finding("ok", "agreement", f"the simulators agree on {scene.name}: {figures}")
        else:
            fix = "use --sim habitat for these scenes, and report this line"
            yield Finding("FIX", "agreement", f"the simulators differ on {scene.name}: {figures}; {fix}.")
