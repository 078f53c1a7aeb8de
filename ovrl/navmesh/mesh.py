"""A navmesh, with the queries that habitat-sim answers, batched.

Shapes: N points, G goals, K path corners, T triangles. One point may be given as [3]; answers stay batched.
"""

from __future__ import annotations

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ovrl.errors import OvrlError
from ovrl.navmesh.baking.bake import HasTriangles, bake_tile
from ovrl.navmesh.detour import Settings, Tile, read_tile, write_tile
from ovrl.navmesh.geometry import as_points
from ovrl.navmesh.goals import Lines, PreparedGoals, lines_between_vertices
from ovrl.navmesh.nearest import clearances, project_all
from ovrl.navmesh.paths import find_paths
from ovrl.navmesh.stepping import step_all
from ovrl.navmesh.surface import NONE, height_triangles, normals, polygon_areas, sample_points, unpack

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

NAVIGABLE_FLAT_METRES, NAVIGABLE_VERTICAL_METRES = 0.01, 0.5


class NavMesh:
    """Where a body can stand in one scene. It never changes, so threads can share it."""

    def __init__(self, tile: Tile) -> None:
        self.tile = tile
        self._surface = unpack(tile)
        enabled_P = self._surface.polygons["island"] != NONE
        self.area = float(polygon_areas(tile)[enabled_P].sum())
        """Square metres, over all islands."""
        self.triangles = height_triangles(tile)[enabled_P[tile.triangle_owners]]
        """[T, 3, 3] the navigable surface."""

    @classmethod
    def load(cls, path: Path | str) -> NavMesh:
        """Read a `.navmesh` file of version 1 or 2."""
        navmesh = cls(read_tile(Path(path)))
        if not normals(navmesh.triangles)[:, 1].any():
            raise OvrlError(f"{path} has no walkable area; remove it to have one baked from the scene.")
        return navmesh

    @classmethod
    def bake(cls, scene: HasTriangles | ArrayLike, height: float = 1.5, radius: float = 0.1) -> NavMesh:
        """Bake for a body, from a scene or from its triangles [T, 3, 3] in metres with +Y up."""
        name = str(getattr(scene, "path", None) or "The scene")
        return cls(bake_tile(scene, Settings(height=height, radius=radius), name))

    def save(self, path: Path | str, version: int = 2) -> None:
        """Write a file that habitat-sim opens; before 0.2.2 it needs version 1."""
        write_tile(Path(path), self.tile, version)

    def step(self, origins: ArrayLike, targets: ArrayLike, sliding: bool = True) -> NDArray[np.float32]:
        """[N, 3] where each move ends: at its target, or at a wall, or along that wall if sliding."""
        return step_all(self._surface, *_paired(origins, targets), bool(sliding))

    def distance(self, starts: ArrayLike, goals: ArrayLike) -> NDArray[np.float32]:
        """[N] geodesic distances; inf where there is no path."""
        return find_paths(self._surface, *_paired(starts, goals))[0]

    def goal_set(self, goals: ArrayLike) -> PreparedGoals:
        """Prepare goals [G, 3] for many queries of the distance to the nearest."""
        return PreparedGoals(self._surface, as_points(goals), lambda: self._sightlines)

    def path(self, start: ArrayLike, goal: ArrayLike) -> NDArray[np.float32] | None:
        """[K, 3] corners from start to goal, or None."""
        distances, corners_K3 = find_paths(self._surface, *_paired(start, goal))
        if len(distances) != 1:
            raise OvrlError(f"A path joins one start and one goal, not {len(distances)}; ask for each in turn.")
        return corners_K3.copy() if len(corners_K3) else None

    def snap(self, points: ArrayLike) -> NDArray[np.float32]:
        """[N, 3] nearest navigable points; NaN where there is none within 2 m sideways and 4 m up or down."""
        return project_all(self._surface, as_points(points))[1]

    def is_navigable(self, points: ArrayLike) -> NDArray[np.bool_]:
        """[N] true within 1 cm sideways and 0.5 m up or down of the navmesh."""
        x, y, z = (self.snap(points) - as_points(points)).T
        return (np.hypot(x, z) <= NAVIGABLE_FLAT_METRES) & (np.abs(y) <= NAVIGABLE_VERTICAL_METRES)

    def clearance(self, points: ArrayLike, limit: float = 2.0) -> NDArray[np.float32]:
        """[N] horizontal distance to the closest wall, at most `limit`; inf for a point that cannot be snapped."""
        return clearances(self._surface.polygons, *project_all(self._surface, as_points(points)), np.float32(limit))

    def random_points(self, count: int, rng: np.random.Generator) -> NDArray[np.float32]:
        """[count, 3], uniform by area seen from above, over all islands."""
        return sample_points(self.triangles, count, rng)

    @cached_property
    def _sightlines(self) -> tuple[NDArray[np.float32], Lines]:
        vertices_V3 = np.array(self.tile.vertices)  # writable, as every array of a kernel is
        return vertices_V3, lines_between_vertices(self._surface, vertices_V3)


def _paired(first: ArrayLike, second: ArrayLike) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Two batches of equal length; a single point goes with every point of the other."""
    a, b = as_points(first), as_points(second)
    if len(a) == len(b):
        return a, b
    if len(b) == 1:
        return a, b.repeat(len(a), 0)
    if len(a) == 1:
        return a.repeat(len(b), 0), b
    raise OvrlError(f"Cannot pair {len(a)} points with {len(b)}; give as many of each, or a single one.")
