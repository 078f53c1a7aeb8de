"""The borders of regions, traced cell by cell.

Shapes: F floor cells, B steps along a border.
"""

from typing import NamedTuple

import numpy as np

from ovrl.navmesh.baking.floor import Floor
from ovrl.navmesh.geometry import Array, kernel
from ovrl.navmesh.surface import NONE

CORNER_OFFSETS = np.array([[0, 0, 1], [1, 0, 1], [1, 0, 0], [0, 0, 0]])
"""The corner at which a cell's edge ends, by the direction that the edge faces."""


class Border(NamedTuple):
    """A closed loop: a region's outline, or one of its holes."""

    region: int
    corners: Array
    """[B, 3] in cells: where each step ends."""
    beyond: Array
    """[B] the region across each step; 0 is a wall."""


def trace_borders(floor: Floor, regions: Array) -> list[Border]:
    """In the order of their first cells, so a region's outline comes before its holes."""
    untraced_F4 = (regions[floor.links] != regions[:-1, None]) & (regions[:-1, None] > 0)
    steps_B3 = np.empty((untraced_F4.sum(), 3), np.int64)
    count = _walk(np.flatnonzero(untraced_F4.any(1)), floor.links, untraced_F4, steps_B3)
    cells_B, directions_B, firsts_B = steps_B3[:count].T

    def follow(cells: Array, directions: Array) -> Array:
        return np.where(cells == NONE, NONE, floor.links[cells, directions])

    onwards_B = (directions_B + 1) % 4
    across_B, ahead_B = follow(cells_B, directions_B), follow(cells_B, onwards_B)
    around_4B = np.stack([cells_B, across_B, ahead_B, follow(across_B, onwards_B), follow(ahead_B, directions_B)])
    corners_B3 = floor.cells[cells_B] + CORNER_OFFSETS[directions_B]
    corners_B3[:, 1] = np.where(around_4B == NONE, 0, floor.cells[around_4B, 1]).max(0)
    beyond_B, starts = regions[across_B], np.flatnonzero(firsts_B).tolist()
    return [
        Border(int(regions[cells_B[start]]), corners_B3[start:stop], beyond_B[start:stop])
        for start, stop in zip(starts, [*starts[1:], count], strict=False)
    ]


@kernel
def _walk(starts: Array, links_F4: Array, untraced_F4: Array, steps_B3: Array) -> int:
    """Keep a hand on the border. Writes (cell, direction faced, whether a loop starts) and gives their number."""
    count = 0
    for start in starts:
        first_direction = 0
        while first_direction < 4 and not untraced_F4[start, first_direction]:
            first_direction += 1
        cell, direction, first_step = start, first_direction, count
        for _ in range(4 * len(links_F4) if first_direction < 4 else 0):
            if untraced_F4[cell, direction]:
                untraced_F4[cell, direction] = False
                steps_B3[count, 0], steps_B3[count, 1], steps_B3[count, 2] = cell, direction, count == first_step
                count, direction = count + 1, (direction + 1) % 4
            else:
                cell, direction = links_F4[cell, direction], (direction + 3) % 4
            if cell == NONE or (cell == start and direction == first_direction):
                break
    return count
