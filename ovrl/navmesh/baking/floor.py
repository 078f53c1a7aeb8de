"""Spans to floor cells: the tops that a body can stand on, linked to those that it can step to.

Shapes: S spans, F floor cells, C columns. Directions 0 to 3 are -X, +Z, +X, -Z.
"""

from typing import NamedTuple

import numpy as np

from ovrl.navmesh.baking.voxels import Grid, Spans
from ovrl.navmesh.geometry import Array, kernel
from ovrl.navmesh.surface import NONE

X_STEPS, Z_STEPS = (-1, 0, 1, 0), (0, 1, 0, -1)
SKY = 0xFFFF
STRAIGHT, DIAGONAL = 2, 3
"""Distances over the floor are in half cells."""


class Floor(NamedTuple):
    cells: Array
    """[F, 3] x, y, z in cells, ordered as the spans are."""
    links: Array
    """[F, 4] the cell one step away in each direction, or NONE."""
    roomy: Array
    """[F] true where the body's radius fits."""
    column_starts: Array
    """[C + 1] where each column's cells begin."""


def find_floor(spans: Spans, grid: Grid, height_cells: int, radius_cells: int) -> Floor:
    stacked = spans.columns[1:] == spans.columns[:-1]
    ceilings_S = np.append(np.where(stacked, spans.bottoms[1:], SKY), SKY).astype(np.int32)
    kerbs_S = np.append(False, stacked & spans.walkable[:-1] & (np.diff(spans.tops) <= grid.climb))
    standable_S = (spans.walkable | kerbs_S) & (ceilings_S - spans.tops >= height_cells)
    links_S4 = np.full((len(standable_S), 4), NONE, np.int32)
    _link_and_drop_ledges(
        spans, _column_starts(spans.columns, grid), ceilings_S, grid, height_cells, standable_S, links_S4
    )

    numbers = np.append(np.where(standable_S, np.cumsum(standable_S) - 1, NONE), NONE).astype(np.int32)
    links_F4, columns_F = numbers[links_S4[standable_S]], spans.columns[standable_S]
    cells_F3 = np.column_stack([columns_F % grid.width, spans.tops[standable_S], columns_F // grid.width])
    roomy_F = distances_from((links_F4 == NONE).any(1), links_F4) >= STRAIGHT * radius_cells
    return Floor(cells_F3, links_F4, roomy_F, _column_starts(columns_F, grid))


def _column_starts(columns: Array, grid: Grid) -> Array:
    return np.append(0, np.cumsum(np.bincount(columns, minlength=grid.width * grid.depth)))


@kernel
def _link_and_drop_ledges(
    spans: Spans, starts: Array, ceilings_S: Array, grid: Grid, height: int, standable_S: Array, links_S4: Array
) -> None:
    """A top is a ledge if the body could fall from it, or if its neighbours differ by more than one climb."""
    for span in range(len(standable_S)):
        if not standable_S[span]:
            continue
        level, ceiling = spans.tops[span], ceilings_S[span]
        lowest = highest = level
        for direction in range(4):
            x = spans.columns[span] % grid.width + X_STEPS[direction]
            z = spans.columns[span] // grid.width + Z_STEPS[direction]
            if not (0 <= x < grid.width and 0 <= z < grid.depth):
                standable_S[span] = False
                break
            first, end = starts[z * grid.width + x], starts[z * grid.width + x + 1]
            if min(ceiling, spans.bottoms[first] if first < end else SKY) - level > height:
                standable_S[span] = False  # nothing at all to land on
            for other in range(first, end):
                rise = spans.tops[other] - level
                opening = min(ceiling, ceilings_S[other]) - max(level, spans.tops[other])
                if abs(rise) <= grid.climb and opening >= height:
                    links_S4[span, direction] = other
                if opening > height and rise <= grid.climb:  # a fall lowers `lowest` by more than a climb
                    lowest, highest = min(lowest, level + rise), max(highest, level + rise)
        if highest - lowest > grid.climb:
            standable_S[span] = False


def distances_from(sources_F: Array, links_F4: Array) -> Array:
    """[F] the chamfer distance to the nearest source."""
    distances_F = np.where(sources_F, 0, SKY).astype(np.int32)
    _chamfer(distances_F, links_F4)
    return distances_F


@kernel
def _chamfer(distances_F: Array, links_F4: Array) -> None:
    count = len(distances_F)
    for visit in range(2 * count):
        cell, directions = (visit, (0, 3)) if visit < count else (2 * count - 1 - visit, (2, 1))
        for direction in directions:
            beside = links_F4[cell, direction]
            if beside != NONE:
                distances_F[cell] = min(distances_F[cell], distances_F[beside] + STRAIGHT)
                across = links_F4[beside, (direction + 3) % 4]
                if across != NONE:
                    distances_F[cell] = min(distances_F[cell], distances_F[across] + DIAGONAL)
