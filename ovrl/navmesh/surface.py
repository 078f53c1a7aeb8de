"""A tile unpacked into the three arrays that the query kernels read.

Shapes: P polygons, T height triangles.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ovrl.navmesh.detour import MAX_CORNERS, TILE_BORDER, WALKABLE, Records, Tile
from ovrl.navmesh.tree import build_tree

NONE = -1
SMALLEST_AREA = 1e-5
BOX_MARGIN = 1e-3  # so that rounding never hides a polygon from a search

POLYGON = np.dtype(
    [
        ("corners", "f4", (MAX_CORNERS + 1, 3)),  # the first comes again after the last, so edge j ends at j + 1
        ("vertices", "i4", MAX_CORNERS),
        ("neighbours", "i4", MAX_CORNERS),  # NONE at a wall or a disabled polygon
        ("count", "i4"),
        ("island", "i4"),  # NONE if disabled
        ("first_triangle", "i4"),
        ("end_triangle", "i4"),
        ("walls", "u1", MAX_CORNERS),
    ],
    align=True,
)
TRIANGLE = np.dtype([("corners", "f4", (4, 3)), ("outer", "u1", 3)], align=True)
NODE = np.dtype([("low", "f4", 3), ("high", "f4", 3), ("index", "i4")], align=True)


class Surface(NamedTuple):
    polygons: Records
    triangles: Records
    tree: Records
    climb: np.float32


def height_triangles(tile: Tile) -> NDArray[np.float32]:
    """[T, 3, 3] the corners of every detail triangle."""
    owners_T1, local_T3 = tile.triangle_owners[:, None], tile.detail_triangles["corners"].astype(np.int64)
    counts_T1 = tile.polygons["count"][owners_T1]
    own_T3 = tile.polygons["vertices"][owners_T1, np.minimum(local_T3, MAX_CORNERS - 1)]
    extra_T3 = local_T3 - counts_T1 + tile.details["first_vertex"][owners_T1] + len(tile.vertices)
    return np.concatenate([tile.vertices, tile.detail_vertices])[np.where(local_T3 < counts_T1, own_T3, extra_T3)]


def normals(triangles_T33: NDArray[np.float32]) -> NDArray[np.float32]:
    """[T, 3], each twice as long as its triangle's area."""
    return np.cross(triangles_T33[:, 1] - triangles_T33[:, 0], triangles_T33[:, 2] - triangles_T33[:, 0])


def bounding_box(triangles_T33: NDArray[np.float32]) -> NDArray[np.float32]:
    """[2, 3]. An axis at a time, which is several times faster in NumPy."""
    return np.array([[reduce(triangles_T33[..., axis]) for axis in range(3)] for reduce in (np.min, np.max)])


def sample_points(triangles_T33: NDArray[np.float32], count: int, rng: np.random.Generator) -> NDArray[np.float32]:
    """[count, 3], uniform by area seen from above."""
    areas_T = np.abs(normals(triangles_T33)[:, 1], dtype=np.float64)
    chosen = triangles_T33[rng.choice(len(areas_T), count, p=areas_T / areas_T.sum())]
    return (rng.dirichlet(np.ones(3), count)[:, :, None] * chosen).sum(1).astype(np.float32)


def polygon_areas(tile: Tile) -> NDArray[np.float64]:
    """[P] square metres, along the slope; 0 for the slivers that habitat-sim disables."""
    areas_T = np.linalg.norm(normals(height_triangles(tile)), axis=1) / 2
    areas_P = np.bincount(tile.triangle_owners, areas_T, len(tile.polygons))
    return np.where(areas_P < SMALLEST_AREA, 0.0, areas_P)


def unpack(tile: Tile) -> Surface:
    stored, used_P6 = tile.polygons, tile.used_corners
    walls_P6 = ~used_P6 | (stored["neighbours"] == 0) | (stored["neighbours"] >= TILE_BORDER)
    neighbours_P6 = np.where(walls_P6, NONE, stored["neighbours"].astype(np.int32) - 1)
    flagged_P = (stored["flags"] & WALKABLE) > 0
    enabled_P = flagged_P & (polygon_areas(tile) > 0)
    vertices_P6 = np.where(used_P6, stored["vertices"], stored["vertices"][:, :1])

    polygons = np.zeros(len(stored), POLYGON)
    polygons["corners"] = tile.vertices[np.column_stack([vertices_P6, vertices_P6[:, 0]])]
    polygons["vertices"] = vertices_P6
    polygons["neighbours"] = np.where(enabled_P[neighbours_P6], neighbours_P6, NONE)
    polygons["walls"] = walls_P6
    polygons["count"] = stored["count"]
    islands_P = _islands(np.where(flagged_P[neighbours_P6], neighbours_P6, NONE).tolist())
    polygons["island"] = np.where(enabled_P, islands_P, NONE)
    polygons["first_triangle"] = tile.details["first_triangle"]
    polygons["end_triangle"] = polygons["first_triangle"] + tile.details["triangles"]

    corners_T33 = height_triangles(tile)
    triangles = np.zeros(len(corners_T33), TRIANGLE)
    triangles["corners"] = corners_T33[:, [0, 1, 2, 0]]
    triangles["outer"] = (tile.detail_triangles["outer_edges"][:, None] & [1, 4, 16]) > 0

    low_P3, high_P3 = polygons["corners"].min(1), polygons["corners"].max(1)
    np.minimum.at(low_P3, tile.triangle_owners, corners_T33.min(1))
    np.maximum.at(high_P3, tile.triangle_owners, corners_T33.max(1))
    tree = build_tree(np.stack([low_P3 - BOX_MARGIN, high_P3 + BOX_MARGIN], 1), tile.leaves, NODE)
    return Surface(polygons, triangles, tree, np.float32(tile.settings.climb))


def _islands(neighbours: list[list[int]]) -> list[int]:
    """Name each connected piece after its first polygon."""
    islands = [NONE] * len(neighbours)
    for first in range(len(neighbours)):
        pending = [first]
        while pending:
            polygon = pending.pop()
            if polygon != NONE and islands[polygon] == NONE:
                islands[polygon] = first
                pending += neighbours[polygon]
    return islands
