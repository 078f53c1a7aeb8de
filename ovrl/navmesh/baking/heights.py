"""The triangles that give a polygon its heights, with extra vertices wherever the floor strays from it.

Points are float32 metres from the grid's origin. A floor that is one cell off is exactly at the error limit, so
rounding decides, and the arithmetic keeps Recast's order. Shapes: K corners, N samples.
"""

import math
from typing import NamedTuple

import numpy as np

from ovrl.navmesh.baking.floor import Floor
from ovrl.navmesh.baking.lines import needed_points, squared_errors
from ovrl.navmesh.baking.plane import edges
from ovrl.navmesh.baking.triangles import Triangle, insert_point, zip_outline
from ovrl.navmesh.baking.voxels import Grid
from ovrl.navmesh.geometry import INFINITY, Array, kernel
from ovrl.navmesh.surface import NONE

MAX_VERTICES, MAX_EDGE_PIECES = 127, 31
SEARCH_CELLS = 2
FLATTEN = np.array([1, 0, 1], np.float32)
JITTER_FACTORS = np.array([0x8DA6B343, 0xD8163841])
"""Samples are moved off their grid by a tenth of a cell, or they would lie on common circles."""


class Detail(NamedTuple):
    extra_vertices: Array
    triangles: list[Triangle]
    outer_edges: list[int]
    """Two bits for each edge of a triangle; the lower is set if the edge lies on the polygon's outline."""


class _Patch:
    """The floor's height in each column around one polygon."""

    def __init__(self, floor: Floor, regions: Array, grid: Grid, corners_K3: Array, region: int) -> None:
        self.grid = grid
        self.low = np.maximum(corners_K3.min(0)[::2] - 1, 0)
        self.size = np.minimum(corners_K3.max(0)[::2] + 1, (grid.width, grid.depth)) - self.low
        self.levels = np.full(self.size, NONE, np.int32)
        queue = np.empty(self.levels.size, np.int64)
        _fill_patch(floor, regions, grid.width, region, self.low[0], self.low[1], self.levels, queue)

    def is_level_with(self, corners_K3: Array) -> bool:
        level = corners_K3[0, 1]
        return bool((corners_K3[:, 1] == level).all() and ((self.levels == level) | (self.levels == NONE)).all())

    def drop(self, points_N3: Array) -> Array:
        """The points, at the floor's height. Over a gap, the nearest ring of cells gives its closest height."""
        scaled_N2 = points_N3[:, ::2] * (np.float32(1) / self.grid.cell_size) + np.float32(0.01)
        places_N2 = (np.floor(scaled_N2).astype(np.int64) - self.low).clip(0, self.size - 1)
        levels_N = self.levels[places_N2[:, 0], places_N2[:, 1]].astype(np.float32)
        for index in np.flatnonzero(levels_N == NONE):
            x, z = places_N2[index]
            levels_N[index] = own = points_N3[index, 1] / self.grid.cell_height
            for reach in range(SEARCH_CELLS, 0, -1):
                near = self.levels[max(x - reach, 0) : x + reach + 1, max(z - reach, 0) : z + reach + 1]
                levels_N[index] = min(near[near != NONE], key=lambda level: abs(level - own), default=levels_N[index])
        return np.column_stack([points_N3[:, 0], levels_N * self.grid.cell_height, points_N3[:, 2]])


@kernel
def _fill_patch(
    floor: Floor, regions: Array, width: int, region: int, left: int, near: int, levels: Array, queue: Array
) -> None:
    """Take the region's own cells, then spread outwards over whatever floor they lead to."""
    head = tail = 0
    for z in range(levels.shape[1]):
        for x in range(levels.shape[0]):
            column = (near + z) * width + left + x
            for cell in range(floor.column_starts[column], floor.column_starts[column + 1]):
                if regions[cell] == region:
                    levels[x, z], queue[tail] = floor.cells[cell, 1], cell
                    tail += 1
                    break
    while head < tail:
        for direction in range(4):
            cell = floor.links[queue[head], direction]
            x, z = floor.cells[cell, 0] - left, floor.cells[cell, 2] - near
            if cell != NONE and 0 <= x < levels.shape[0] and 0 <= z < levels.shape[1] and levels[x, z] == NONE:
                levels[x, z], queue[tail] = floor.cells[cell, 1], cell
                tail += 1
        head += 1


def fit_heights(
    floor: Floor, regions: Array, grid: Grid, cells_K3: Array, region: int, spacing: np.float32, error: np.float32
) -> Detail:
    patch = _Patch(floor, regions, grid, cells_K3, region)
    level = patch.is_level_with(cells_K3)
    corners_K3 = grid.metres(cells_K3)
    count = len(corners_K3)
    points, outline = list(corners_K3), []
    sides = [{(corner - 1) % count, corner} for corner in range(count)]  # those that each point lies on
    for side in [count - 1, *range(count - 1)]:
        ends = corners_K3[side], corners_K3[(side + 1) % count]
        added = [] if level else _edge_points(patch, *ends, spacing, error, MAX_VERTICES - 1 - len(points))
        outline += [side, *range(len(points), len(points) + len(added))]
        points += added
        sides += [{side}] * len(added)
    triangles = zip_outline(np.array(points), outline, count)

    samples_N3 = corners_K3[:0] if level else _inner_samples(patch, corners_K3, spacing)
    while len(samples_N3) and len(points) < MAX_VERTICES:
        errors_N, holders_N = _height_errors(samples_N3, np.array(points)[triangles])
        worst = errors_N.argmax()
        if errors_N[worst] <= error:
            break
        points.append(samples_N3[worst])
        sides.append(set())
        samples_N3 = np.delete(samples_N3, worst, 0)
        triangles = insert_point(np.array(points), triangles, holders_N[worst])
    outer = [sum(bool(sides[a] & sides[b]) << 2 * side for side, (a, b) in enumerate(edges(t))) for t in triangles]
    return Detail(np.array(points)[count:], triangles, outer)


def _edge_points(patch: _Patch, start: Array, end: Array, spacing: Array, error: Array, room: int) -> list[Array]:
    """Samples that an edge needs. It is read from its lesser end, so that both of its polygons get the same."""
    if start[::2].tolist() > end[::2].tolist():
        return _edge_points(patch, end, start, spacing, error, room)[::-1]
    along = end - start
    pieces = max(min(1 + math.floor(np.sqrt((along[::2] ** 2).sum()) / spacing), MAX_EDGE_PIECES, room), 1)
    samples_N3 = patch.drop(start + along * (np.arange(pieces + 1, dtype=np.float32) / np.float32(pieces))[:, None])
    return list(samples_N3[needed_points(samples_N3, error, INFINITY)][1:-1])


def _inner_samples(patch: _Patch, corners_K3: Array, spacing: Array) -> Array:
    """[N, 3] floor points on a grid, well inside the polygon; none if it is narrow."""
    ring_K3 = corners_K3 * FLATTEN
    if np.sqrt(squared_errors(ring_K3, ring_K3).max(1).min()) < 2 * spacing:
        return corners_K3[:0]
    low, high = corners_K3.min(0), corners_K3.max(0)
    xs, zs = (np.arange(np.floor(low[a] / spacing), np.ceil(high[a] / spacing), dtype=np.float32) for a in (0, 2))
    flat_N2 = np.stack(np.meshgrid(xs, zs), -1).reshape(-1, 2) * spacing
    starts_K12, ends_K12 = corners_K3[:, None, ::2], np.roll(corners_K3, -1, 0)[:, None, ::2]
    along_K12, offsets_KN2 = ends_K12 - starts_K12, flat_N2 - starts_K12
    inside_N = (offsets_KN2[..., 0] * along_K12[..., 1] > offsets_KN2[..., 1] * along_K12[..., 0]).all(0)
    samples_N3 = np.insert(flat_N2[inside_N], 1, (low[1] + high[1]) / 2, 1)
    # Recast compares the squared distance with half the spacing.
    samples_N3 = patch.drop(samples_N3[squared_errors(samples_N3 * FLATTEN, ring_K3).min(0) >= spacing / 2])
    noise_N2 = (np.arange(len(samples_N3))[:, None] * JITTER_FACTORS & 0xFFFF).astype(np.float32) / 65535 * 2 - 1
    samples_N3[:, ::2] += noise_N2 * patch.grid.cell_size * np.float32(0.1)
    return samples_N3


def _height_errors(samples_N3: Array, triangles_T33: Array) -> tuple[Array, Array]:
    """How far each sample is above or below the triangles (0 if it is over none), and the triangle it is over."""
    first_T3 = triangles_T33[:, 0]
    b_T3, c_T3, offsets_NT3 = (
        triangles_T33[:, 1] - first_T3,
        triangles_T33[:, 2] - first_T3,
        samples_N3[:, None] - first_T3,
    )

    def dot(one: Array, other: Array) -> Array:
        return one[..., 0] * other[..., 0] + one[..., 2] * other[..., 2]

    cc, cb, bb, co, bo = (
        dot(c_T3, c_T3),
        dot(c_T3, b_T3),
        dot(b_T3, b_T3),
        dot(c_T3, offsets_NT3),
        dot(b_T3, offsets_NT3),
    )
    with np.errstate(divide="ignore", invalid="ignore"):  # a triangle along an edge has no area, and holds nothing
        scale_T = 1 / (cc * bb - cb * cb)
        u_NT, v_NT = (bb * co - cb * bo) * scale_T, (cc * bo - cb * co) * scale_T
        holds_NT = (u_NT >= -1e-4) & (v_NT >= -1e-4) & (u_NT + v_NT <= 1 + 1e-4)
        heights_NT = first_T3[:, 1] + c_T3[:, 1] * u_NT + b_T3[:, 1] * v_NT
        errors_NT = np.where(holds_NT, np.abs(heights_NT - samples_N3[:, 1:2]), np.inf)
    return np.where(holds_NT.any(1), errors_NT.min(1), 0), errors_NT.argmin(1)
