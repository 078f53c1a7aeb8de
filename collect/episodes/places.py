"""Where episodes may start and end, and how poses are written down.

Shapes: C cells, I islands, N points.
"""

import math
from collections.abc import Iterable
from itertools import chain, zip_longest
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ovrl.sim.backend import Backend, Body, Camera

from .floor import SPACING, Floor

Record = dict[str, Any]

MIN_ISLAND_AREA = 7.0
"""Square metres: a disc of the benchmarks' least island radius, 1.5 m. The tops of beds and tables are smaller."""
MIN_CLEARANCE = 0.01
PROBES = 16
PROBE_CAMERA = Camera(width=8, height=8, hfov=90.0)
MIN_ENCLOSED_SHARE = 0.2


class Places:
    """The rooms of a scene for one body: its navmesh without furniture tops and roofs."""

    def __init__(self, backend: Backend, scene: Path, body: Body) -> None:
        self.floor = Floor(backend.pathfinder(scene, body))
        islands_C = self.floor.islands_C
        areas_I = np.bincount(islands_C) * SPACING**2
        enclosed = [
            island
            for island in np.flatnonzero(areas_I >= min(MIN_ISLAND_AREA, areas_I.max() / 20))
            if _is_enclosed(backend, scene, self.floor.points_C3[islands_C == island], body)
        ] or [areas_I.argmax()]
        rooms = [island for island in enclosed if areas_I[island] >= min(MIN_ISLAND_AREA, areas_I[enclosed].max())]
        self.inside_C = np.isin(islands_C, rooms)

    def draw(self, count: int, rng: np.random.Generator) -> NDArray[np.float64]:
        """Up to `count` points [N, 3], uniform by area and rounded as they will be written."""
        cells_N = rng.choice(np.flatnonzero(self.inside_C), count)
        jitter_N3 = rng.uniform(-SPACING / 2, SPACING / 2, (count, 3)) * (1, 0, 1)
        points_N3 = rounded(self.floor.pathfinder.snap(self.floor.points_C3[cells_N] + jitter_N3))
        return points_N3[self.floor.pathfinder.clearance(points_N3, 2 * MIN_CLEARANCE) >= MIN_CLEARANCE]


def _is_enclosed(backend: Backend, scene: Path, points_N3: NDArray[np.float32], body: Body) -> bool:
    """From a roof, nothing shows above the horizon."""
    eyes_N3 = points_N3[np.linspace(0, len(points_N3) - 1, PROBES).astype(int)] + (0, body.eye_height, 0)
    yaws_N = np.arange(PROBES) * math.tau * 3 / PROBES
    depth_NHW = backend.render([scene] * PROBES, eyes_N3, yaws_N, None, PROBE_CAMERA, depth=True).depth
    assert depth_NHW is not None
    return float((depth_NHW[:, : PROBE_CAMERA.height // 2] > 0).float().mean()) >= MIN_ENCLOSED_SHARE


def rounded(metres: ArrayLike) -> NDArray[np.float64]:
    """To the millimetre, so that the last bits of a machine's arithmetic do not reach the files."""
    return np.asarray(np.round(np.asarray(metres, np.float64), 3) + 0.0, np.float64)  # + 0.0 turns -0.0 into 0.0


def rotation(yaw: float, digits: int = 5) -> list[float]:
    return [0.0, round(math.sin(yaw / 2), digits), 0.0, round(math.cos(yaw / 2), digits)]


def yaw_towards(offsets_N3: NDArray[np.floating]) -> NDArray[np.float64]:
    return np.arctan2(-offsets_N3[..., 0], -offsets_N3[..., 2], dtype=np.float64)


def start_record(position_3: NDArray[np.float64], distance: float, rng: np.random.Generator) -> Record:
    """What every episode has, facing anywhere."""
    return {
        "start_position": position_3.tolist(),
        "start_rotation": rotation(rng.uniform(0, math.tau), digits=12),  # habitat-lab does not normalise it
        "info": {"geodesic_distance": float(rounded(distance))},
        "goals": [],
    }


def in_turn(groups: Iterable[list[Record]], count: int) -> list[Record]:
    """One from each group in turn, passing over those that have run out."""
    return list(filter(None, chain.from_iterable(zip_longest(*groups))))[:count]
