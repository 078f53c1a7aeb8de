"""Frames a second, the time to load a scene, and the memory that many scenes take."""

import sys
from contextlib import closing
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import psutil
import torch
from inputs import scan, workspace
from measure import Job, devices, timed, warm
from scan_house import poses, write_scan_house

from ovrl.render.frames import render
from ovrl.render.pool import ScenePool
from ovrl.render.scene import load_scene
from ovrl.sim.backend import Camera, open_backend

SCENES = 64
DEVICES = devices()
PROTOTYPES = Path(__file__).parents[2] / "shared" / "prototypes"
"""Earlier ray casters to compare with, if they are beside the checkout."""
BATCHES = {"cpu": [(128, 64), (512, 16)], "cuda": [(128, 10), (128, 256), (512, 256)]}
SMALL_BATCHES = {device: [(64, 8), (64, 64), (128, 8), (128, 64)] for device in DEVICES}


def rate(launch: Job, frames: int) -> float:
    """The best of three runs."""
    return frames / min(warm(launch, 0.3), timed(launch, 0.3), timed(launch, 0.3)).seconds


def aliases(scene: Path, count: int) -> list[Path]:
    """Other names for a scene. A GPU gets a copy of each. On the CPU each counts in RSS, but all share their pages."""
    links = [scene.with_stem(f"{scene.stem}-{number}") for number in range(count)]
    for link in links:
        if not link.exists():
            link.symlink_to(scene)
    return links


def prototype_launch(arrays: tuple[np.ndarray, ...], device: str, side: int, count: int) -> Job:
    cameras = import_module("raycast").cameras(*poses(count), side, side, 90)
    frames = np.zeros((count, side, side, 3), np.uint8)
    if device == "cpu":
        return partial(import_module("raycast").render_cpu, *arrays, cameras, frames)
    tensors = [torch.from_numpy(array).cuda() for array in (*arrays, cameras, frames)]
    kernel = import_module("raycast_triton").render[side // 8, side // 4, count]
    return partial(kernel, *tensors, side, side, 8, 4, num_warps=1)


def habitat_rate(house: Path, device: str, side: int, count: int) -> float:
    """The better of one process and one a core: each draws its own scene."""
    rates = []
    for processes in {1, torch.get_num_threads()}:
        scenes = (aliases(house, processes) * count)[:count]
        with closing(open_backend("habitat", device, "z")) as backend:
            rates.append(rate(partial(backend.render, scenes, *poses(count), None, Camera(side, side, 90)), count))
    return max(rates)


def measure_loading(house: Path) -> None:
    print("\nLoading the benchmark scene         CPU s  wall s")
    for label in ("from its file, filling the cache", "from the cache"):
        cost = timed(partial(load_scene, house))
        print(f"{label:34}{cost.cpu_seconds:7.3f}{cost.seconds:8.3f}")


def measure_one_scene(house: Path) -> None:
    scene, threads = load_scene(house), torch.get_num_threads()
    if prototypes := PROTOTYPES.is_dir():
        sys.path.append(str(PROTOTYPES))
        arrays = import_module("raycast").prepare(house)
    print(f"\nFrames a second, {threads} threads        ovrl       prototype     habitat-sim")
    for device in DEVICES:
        for side, count in BATCHES[device]:
            ours = rate(partial(render, scene, *poses(count), None, side, side, device=device), count)
            prototype = prototypes and rate(prototype_launch(arrays, device, side, count), count)
            torch.set_num_threads(threads)  # numba's parallel loops reset it
            habitat = device == DEVICES[-1] and find_spec("habitat_sim") and habitat_rate(house, device, side, count)
            cells = (f"{other:,.0f} ({ours / other:.1f}x)" if other else "not run" for other in (prototype, habitat))
            print(f"{f'{device}, {side} px, batch {count}':27}{ours:9,.0f}", *(f"{cell:>15}" for cell in cells))


def measure_many_scenes(label: str, path: Path, batches: dict[str, list[tuple[int, int]]]) -> None:
    print(f"\nFrames a second, over {SCENES} {label} (one file under {SCENES} names)")
    for device in DEVICES:
        with closing(ScenePool(device, budget_bytes=float("inf"))) as pool:
            scenes = [pool.get(link) for link in aliases(path, SCENES)]
            for side, count in batches[device]:
                launch = partial(render, (scenes * count)[:count], *poses(count), None, side, side, device=device)
                print(f"{f'{device}, {side} px, batch {count}':27}{rate(launch, count):9,.0f}")


def measure_memory(path: Path) -> None:
    device, process = DEVICES[-1], psutil.Process()

    def gigabytes() -> float:
        return (torch.cuda.memory_allocated() if device == "cuda" else process.memory_info().rss) / 1e9

    print(f"\nMemory on {device}, GB, with a pool of {SCENES} scans")
    print(f"{'empty':27}{gigabytes():9.2f}")
    eyes, yaws = poses(1)
    with closing(ScenePool(device, SCENES * load_scene(path).nbytes)) as pool:
        for changes, link in enumerate(aliases(path, SCENES + 500), start=1 - SCENES):
            render(pool.get(link), eyes, yaws, device=device)
            if changes in (0, 100, 500):
                print(f"{f'full, after {changes} changes':27}{gigabytes():9.2f}")


def main() -> None:
    with workspace() as folder:
        house, small, basis = scan(folder, "benchmark"), scan(folder, "small"), folder / "basis.glb"
        triangles = write_scan_house(basis, edge=0.092, textures=30, basis=True)
        print(f"scan: {triangles:,} triangles, 30 Basis textures of 2,048 px")
        load_scene(small)  # compiles
        measure_loading(house)
        measure_one_scene(house)
        measure_many_scenes("small houses", small, SMALL_BATCHES)
        measure_many_scenes("scans", basis, BATCHES)
        measure_memory(basis)


if __name__ == "__main__":
    main()
