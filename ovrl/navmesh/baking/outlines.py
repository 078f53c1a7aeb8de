"""Stepped borders to straight-sided outlines, with each hole joined to the outline around it.

Shapes: B steps along a border.
"""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from ovrl.navmesh.baking.borders import Border
from ovrl.navmesh.baking.lines import needed_points
from ovrl.navmesh.baking.plane import Corner, blocked, edges, opens_towards
from ovrl.navmesh.geometry import flat_squared_gap, turn


class Outline(NamedTuple):
    region: int
    corners: list[Corner]


def draw_outlines(borders: list[Border], wall_error: float, longest_wall: int) -> list[Outline]:
    """Lengths are in cells."""
    outlines, holes = [], defaultdict(list)
    for border in borders:
        corners = _simplify(border, wall_error, longest_wall) if len(border.corners) > 4 else []
        if len(corners) < 3:
            continue
        if sum(turn(corners[0], a, b) for a, b in edges(corners)) < -2:  # a sliver may be wound either way
            holes[border.region].append(corners)
        else:
            outlines.append(Outline(border.region, corners))
    for region, outline in {outline.region: outline for outline in outlines}.items():
        waiting = sorted(holes[region], key=lambda hole: min(corner[::2] for corner in hole))
        while waiting:
            outline.corners[:] = _join_first_hole(outline.corners, waiting)
            del waiting[0]
    return outlines


def _simplify(border: Border, wall_error: float, longest_wall: int) -> list[Corner]:
    """Keep the corners where the neighbour changes, and enough of each wall to stay within the error."""
    flat_B2 = border.corners[:, ::2]
    kept = np.flatnonzero(border.beyond != np.roll(border.beyond, -1)).tolist()
    if not kept:
        ranks_B = flat_B2[:, 0] * (flat_B2[:, 1].max() + 1) + flat_B2[:, 1]
        kept = [int(ranks_B.argmin()), int(ranks_B.argmax())]
    count, indices = len(flat_B2), []
    twice_2B3 = np.tile(border.corners * (1, 0, 1), (2, 1)).astype(np.float32)
    for start, end in edges(kept):
        if border.beyond[(start + 1) % count]:
            indices.append(start)
        else:
            wall = twice_2B3[start : start + (end - start) % count + 1]
            needed = needed_points(wall, np.float32(wall_error), np.float32(longest_wall))
            indices += ((start + np.flatnonzero(needed[:-1])) % count).tolist()
    corners = [(x, y, z) for x, y, z in border.corners[indices].tolist()]
    return [corner for corner, following in edges(corners) if corner[::2] != following[::2]]


def _join_first_hole(outline: list[Corner], holes: list[list[Corner]]) -> list[Corner]:
    """Cut a slit from the hole's least corner that allows one, to the nearest corner of the outline in view."""
    hole = holes[0]
    least = min(range(len(hole)), key=lambda index: hole[index][::2])
    for start in [*range(least, len(hole)), *range(least)]:
        corner = hole[start]
        facing = [index for index in range(len(outline)) if opens_towards(outline, index, corner)]
        for index in sorted(facing, key=lambda index: flat_squared_gap(outline[index], corner)):
            if not any(blocked(ring, outline[index], corner) for ring in (outline, *holes)):
                return outline[index:] + outline[: index + 1] + hole[start:] + hole[: start + 1]
    return outline
