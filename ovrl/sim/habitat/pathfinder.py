"""habitat-sim's pathfinder behind the batched interface. It needs no OpenGL, so it runs in the calling process.

Shapes: N queries, G goals, K path corners, T triangles.
"""

from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Any

import habitat_sim
import numpy as np
from magnum import Vector3
from numpy.typing import ArrayLike, NDArray

from ovrl.errors import OvrlError
from ovrl.navmesh.geometry import as_points
from ovrl.navmesh.surface import sample_points


class HabitatPathfinder:
    def __init__(self, navmesh: Path) -> None:
        self._finder = habitat_sim.PathFinder()
        if not self._finder.load_nav_mesh(str(navmesh)):
            raise OvrlError(f"habitat-sim cannot read {navmesh}; remove it, and a navmesh will be built.")

    @property
    def area(self) -> float:
        return self._finder.navigable_area

    @cached_property
    def triangles(self) -> NDArray[np.float32]:
        return _array(self._finder.build_navmesh_vertices()).reshape(-1, 3, 3)

    def step(self, origins: ArrayLike, targets: ArrayLike, sliding: bool = True) -> NDArray[np.float32]:
        try_step = self._finder.try_step if sliding else self._finder.try_step_no_sliding
        return _array(map(try_step, *_pairs(origins, targets)))

    def distance(self, starts: ArrayLike, goals: ArrayLike) -> NDArray[np.float32]:
        return np.array([path.geodesic_distance for path in map(self._find, *_pairs(starts, goals))], np.float32)

    def goal_set(self, goals: ArrayLike) -> "HabitatGoalSet":
        return HabitatGoalSet(self._finder, as_points(goals))

    def path(self, start: ArrayLike, goal: ArrayLike) -> NDArray[np.float32] | None:
        (path,) = map(self._find, *_pairs(start, goal))
        return _array(path.points) if np.isfinite(path.geodesic_distance) else None

    def snap(self, points: ArrayLike) -> NDArray[np.float32]:
        return _array(map(self._finder.snap_point, _vectors(points)))

    def is_navigable(self, points: ArrayLike) -> NDArray[np.bool_]:
        return np.array([self._finder.is_navigable(point) for point in _vectors(points)], bool)

    def clearance(self, points: ArrayLike, limit: float = 2.0) -> NDArray[np.float32]:
        return np.array([self._finder.distance_to_closest_obstacle(p, limit) for p in _vectors(points)], np.float32)

    def random_points(self, count: int, rng: np.random.Generator) -> NDArray[np.float32]:
        # habitat-sim's own sampler draws from C's `rand`, which the whole process shares.
        return sample_points(self.triangles, count, rng)

    def _find(self, start: Vector3, goal: Vector3) -> Any:
        path = habitat_sim.ShortestPath()
        path.requested_start, path.requested_end = start, goal
        self._finder.find_path(path)
        return path


class HabitatGoalSet:
    def __init__(self, finder: Any, points_G3: NDArray[np.float32]) -> None:
        self.points = points_G3
        self._finder = finder
        self._goals = _vectors(points_G3)

    def distance(self, starts: ArrayLike) -> NDArray[np.float32]:
        return np.array([self._nearest(start) for start in _vectors(starts)], np.float32)

    def _nearest(self, start: Vector3) -> float:
        # A new query each time: a used one skips goals by its last answer, so environments would affect each other.
        path = habitat_sim.MultiGoalShortestPath()
        path.requested_start, path.requested_ends = start, self._goals
        self._finder.find_path(path)
        return path.geodesic_distance


def _vectors(points: ArrayLike) -> list[Vector3]:
    return [Vector3(*point) for point in as_points(points).tolist()]


def _pairs(firsts: ArrayLike, seconds: ArrayLike) -> list[list[Vector3]]:
    return [_vectors(points) for points in np.broadcast_arrays(as_points(firsts), as_points(seconds))]


def _array(vectors: Iterable[Vector3]) -> NDArray[np.float32]:
    return as_points([(vector.x, vector.y, vector.z) for vector in vectors])
