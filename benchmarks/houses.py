"""CPU time, triangles and bytes of generated houses, against the target of 2 s a house with its navmesh."""

import tempfile
import time
from pathlib import Path

import numpy as np

from ovrl.scenes.reading import read_mesh
from ovrl_collect.houses.writing import write_house

HOUSES = 100
TARGET_SECONDS = 2.0


def measure(seed: int) -> tuple[float, int, float]:
    with tempfile.TemporaryDirectory() as folder:
        started = time.process_time()
        scene = write_house(Path(folder), seed)
        seconds = time.process_time() - started
        megabytes = sum(path.stat().st_size for path in scene.parent.iterdir()) / 1e6
        return seconds, len(read_mesh(scene, textures=False).triangles), megabytes


def main() -> None:
    measure(0)  # compiles or loads the kernels
    columns = np.array([measure(seed) for seed in range(HOUSES)]).T
    print(f"{f'{HOUSES} houses':<14}{'least':>10}{'median':>10}{'most':>10}")
    for label, places, values in zip(("CPU seconds", "triangles", "MB"), (2, 0, 1), columns, strict=True):
        print(f"{label:<14}" + "".join(f"{value:>10,.{places}f}" for value in np.percentile(values, [0, 50, 100])))
    print(f"the slowest took {columns[0].max() / TARGET_SECONDS:.0%} of the {TARGET_SECONDS:g} s target")


if __name__ == "__main__":
    main()
