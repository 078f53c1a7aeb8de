"""Use every kernel once, from nothing cached but the kernels. Fails, given --none, if any had to be compiled."""

import argparse
import os
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np
from measure import devices
from numba.core.event import install_recorder

from ovrl.sim.backend import Action, Camera, open_backend
from ovrl.sim.oracle import plan
from ovrl.tasks.definitions import TASKS
from ovrl.tasks.episodes import Episode
from ovrl.tasks.navigation import Navigation
from ovrl_collect.houses.writing import write_house


def use_everything(scene: Path, device: str) -> None:
    with closing(open_backend(device=device, up="z")) as backend:
        for task in TASKS.values():
            navmesh = backend.pathfinder(scene, task.body)
            points = navmesh.random_points(3, np.random.default_rng(0))
            navmesh.clearance(points), navmesh.distance(points, points[0]), navmesh.snap(points)
            navigation = Navigation(task, backend, 1)
            navigation.begin(0, trial := navigation.prepare(Episode(0, "", points[0], 0.0, points), scene))
            navigation.step(navigation.slots, np.array([Action.MOVE_FORWARD]))
            plan(navmesh, trial.goals, points[0], 0, radius=0.25, sliding=task.body.sliding)
        for extras in (False, True):
            backend.render([scene], points[0], 0, None, Camera(32, 32, 90), depth=extras, semantic=extras)


def triton_kernels() -> set[str]:
    folder = Path(os.environ.get("TRITON_CACHE_DIR", "~/.triton/cache")).expanduser()
    return set(map(str, folder.glob("*/*.cubin")))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--none", action="store_true")
    none_allowed, before = parser.parse_args().none, triton_kernels()
    with tempfile.TemporaryDirectory() as folder, install_recorder("numba:compile") as recorder:
        os.environ["OVRL_CACHE"] = folder
        scene = write_house(Path(folder), 0)
        for device in devices():
            use_everything(scene, device)
    compiled = {event.data["dispatcher"].py_func.__name__ for _, event in recorder.buffer} | triton_kernels() - before
    if none_allowed and compiled:
        sys.exit(f"compiled again: {', '.join(sorted(compiled))}")


if __name__ == "__main__":
    main()
