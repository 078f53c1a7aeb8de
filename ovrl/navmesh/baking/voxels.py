"""Triangles to spans: the solid stretches of each column of a grid.

Walls often lie exactly on cell borders, so cuts are made in float32 and in Recast's order: rows, then columns.
Shapes: T triangles, S spans.
"""

from typing import Any, NamedTuple

import numpy as np

from ovrl.navmesh.geometry import ONE, ZERO, Array, Point, between, inner, kernel, put, row, variable
from ovrl.navmesh.surface import NONE

SPAN = np.dtype([("bottom", "i4"), ("top", "i4"), ("above", "i4"), ("walkable", "i4")])
PIECE_ROOM = 16
"""Rows of the cutting table for each piece of a triangle. Four cuts leave at most 7 corners."""
FREE, USED = 0, 1


class Grid(NamedTuple):
    origin: Point
    ceiling: np.float32
    """Metres from the origin to the scene's top."""
    cell_size: np.float32
    cell_height: np.float32
    width: int
    depth: int
    climb: int
    """In cells."""

    def metres(self, cells_N3: Array) -> Array:
        """Grid corners, as float32 offsets from the origin."""
        return cells_N3.astype(np.float32) * np.array([self.cell_size, self.cell_height, self.cell_size])


class Spans(NamedTuple):
    """Ordered by column (along X, then Z), then upwards. Heights are in cells."""

    columns: Array
    bottoms: Array
    tops: Array
    walkable: Array


class _Solid(NamedTuple):
    """Linked lists of spans. Entry c of the pool is an empty span that heads column c."""

    pool: Array
    cursors: Array
    """The first FREE span for reuse, and the number USED."""


def voxelise(triangles_T33: Array, walkable_T: Array, grid: Grid) -> Spans:
    columns = grid.width * grid.depth
    solid = _Solid(np.zeros(2 * columns, SPAN), np.array([NONE, columns]))
    solid.pool["above"][:columns] = NONE
    corners, table, done = triangles_T33.reshape(-1, 3), np.empty((5 * PIECE_ROOM, 3), np.float32), 0
    while (done := _rasterise(corners, walkable_T, done, grid, solid, table)) < len(walkable_T):
        pool = np.zeros(2 * len(solid.pool), SPAN)
        pool.view(np.int32)[: solid.pool.nbytes // 4] = solid.pool.view(np.int32)  # records copy slowly
        solid = _Solid(pool, solid.cursors)
    order_S, columns_S = np.empty((2, solid.cursors[USED] - columns), np.int32)
    count = _list_spans(solid.pool, columns, order_S, columns_S)
    spans = solid.pool[order_S[:count]]
    return Spans(columns_S[:count], spans["bottom"].copy(), spans["top"].copy(), spans["walkable"] > 0)


@inner
def _add_span(solid: _Solid, column: int, bottom: int, top: int, walkable: bool, climb: int) -> None:
    """Spans that touch become one, which is walkable if a walkable top is within a climb of its own."""
    pool, below = solid.pool, column
    current = pool[below].above
    while current != NONE and pool[current].bottom <= top:
        span = pool[current]
        if span.top < bottom:
            below = current
        else:
            bottom, top = min(bottom, span.bottom), max(top, span.top)
            walkable = walkable or (span.walkable > 0 and top - span.top <= climb)
            pool[below].above = span.above
            span.above, solid.cursors[FREE] = solid.cursors[FREE], current
        current = pool[below].above
    new = solid.cursors[FREE]
    if new == NONE:
        new = solid.cursors[USED]
        solid.cursors[USED] += 1
    else:
        solid.cursors[FREE] = pool[new].above
    pool[new].bottom, pool[new].top, pool[new].walkable, pool[new].above = bottom, top, walkable, current
    pool[below].above = new


@inner
def _cut(table: Array, whole: int, count: int, near: int, far: int, axis: int, border: Any) -> tuple[int, int]:
    """Split the convex piece at row `whole` into those before and past a border. Gives their corner counts."""
    near_count = far_count = 0
    previous, previous_margin = row(table, whole + count - 1), border - table[whole + count - 1, axis]
    for index in range(whole, whole + min(count, PIECE_ROOM // 2)):
        corner, margin = row(table, index), border - table[index, axis]
        crosses = (margin >= ZERO) != (previous_margin >= ZERO)
        if crosses:
            crossing = between(previous, corner, previous_margin / (previous_margin - margin))
            put(table, near + near_count, crossing)
            put(table, far + far_count, crossing)
            near_count, far_count = near_count + 1, far_count + 1
        on_border = margin == ZERO and not crosses
        if margin > ZERO or on_border:
            put(table, near + near_count, corner)
            near_count += 1
        if margin < ZERO or on_border:
            put(table, far + far_count, corner)
            far_count += 1
        previous, previous_margin = corner, margin
    return near_count, far_count


@inner
def _extent(table: Array, piece: int, count: int, axis: int, origin: Any) -> tuple[Any, Any]:
    low = high = table[piece, axis]
    for index in range(piece + 1, piece + count):
        low, high = min(low, table[index, axis]), max(high, table[index, axis])
    return low - origin, high - origin


@kernel
def _rasterise(corners: Array, walkable_T: Array, first: int, grid: Grid, solid: _Solid, table: Array) -> int:
    """Gives the triangle to go on from if the pool of spans runs out. Adding a span twice changes nothing."""
    per_size, per_height, origin = ONE / grid.cell_size, ONE / grid.cell_height, grid.origin
    x_axis, y_axis, z_axis = variable(0), variable(1), variable(2)
    rest, strip, cell = variable(0), variable(PIECE_ROOM), variable(2 * PIECE_ROOM)
    next_rest, next_strip = variable(3 * PIECE_ROOM), variable(4 * PIECE_ROOM)
    for triangle in range(first, len(walkable_T)):
        rest_count = variable(3)
        for index in range(3):
            put(table, rest + index, row(corners, 3 * triangle + index))
        low, high = _extent(table, rest, rest_count, z_axis, origin[2])
        for z in range(min(int(low * per_size), grid.depth - 1), min(int(high * per_size) + 1, grid.depth)):
            if rest_count == 0:
                break
            border = origin[2] + np.float32(z) * grid.cell_size + grid.cell_size
            strip_count, rest_count = _cut(table, rest, rest_count, strip, next_rest, z_axis, border)
            rest, next_rest = next_rest, rest
            if strip_count < 3:
                continue
            low, high = _extent(table, strip, strip_count, x_axis, origin[0])
            for x in range(max(int(low * per_size), 0), min(int(high * per_size) + 1, grid.width)):
                if strip_count == 0:
                    break
                border = origin[0] + np.float32(x) * grid.cell_size + grid.cell_size
                count, strip_count = _cut(table, strip, strip_count, cell, next_strip, x_axis, border)
                strip, next_strip = next_strip, strip
                if count < 3:
                    continue
                low, high = _extent(table, cell, count, y_axis, origin[1])
                if high < ZERO or low > grid.ceiling:
                    continue
                if solid.cursors[USED] == len(solid.pool):
                    return triangle
                bottom = int(max(low, ZERO) * per_height)
                top = max(int(np.ceil(min(high, grid.ceiling) * per_height)), bottom + 1)
                _add_span(solid, z * grid.width + x, bottom, top, walkable_T[triangle], grid.climb)
    return len(walkable_T)


@kernel
def _list_spans(pool: Array, columns: int, order_S: Array, columns_S: Array) -> int:
    count = 0
    for column in range(columns):
        span = pool[column].above
        while span != NONE:
            order_S[count], columns_S[count] = span, column
            span, count = pool[span].above, count + 1
    return count
