"""Stepped borders to straight-sided outlines, with each hole joined to the outline around it.

Shapes: B steps along a border.
"""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from ovrl.navmesh.baking.borders import Border
from ovrl.navmesh.baking.plane import Corner, blocked, edges, opens_towards
from ovrl.navmesh.geometry import Array, flat_squared_gap, turn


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
    twice_2B2 = np.tile(flat_B2, (2, 1)).astype(np.float32)
    for choose in (partial(_furthest, limit=wall_error), partial(_middle, limit=longest_wall)):
        kept = [index for a, b in edges(kept) for index in _divide(border, twice_2B2, a, b, choose)]
    corners = [(x, y, z) for x, y, z in border.corners[kept].tolist()]
    return [corner for corner, following in edges(corners) if corner[::2] != following[::2]]


def _divide(border: Border, twice_2B2: Array, start: int, end: int, choose: Callable[[Array], int]) -> list[int]:
    """The corners kept from `start` up to `end`. A wall is read from its lesser end, so its direction cannot matter."""
    count = len(border.corners)
    if border.beyond[(start + 1) % count]:
        return [start]
    kept, stops = [start], [start + (end - start) % count]
    while stops:
        wall = twice_2B2[kept[-1] : stops[-1] + 1]
        forwards = wall[0].tolist() < wall[-1].tolist()
        offset = choose(wall if forwards else wall[::-1]) if len(wall) > 2 else 0
        if offset:
            stops.append(kept[-1] + offset if forwards else stops[-1] - offset)
        else:
            kept.append(stops.pop())
    return [index % count for index in kept[:-1]]


def _furthest(wall_B2: Array, limit: float) -> int:
    errors = squared_errors(wall_B2, wall_B2[0], wall_B2[-1])
    return int(errors.argmax()) if errors.max() > np.float32(limit) ** 2 else 0


def _middle(wall_B2: Array, limit: int) -> int:
    return (len(wall_B2) - 1) // 2 if ((wall_B2[-1] - wall_B2[0]) ** 2).sum() > limit**2 else 0


def squared_errors(points: Array, start: Array, end: Array) -> Array:
    """The squared distance of each point from a segment, in float32."""
    along = end - start
    shares = ((points - start) * along).sum(-1) / np.maximum((along * along).sum(-1), np.float32(1e-30))
    return ((start + shares.clip(0, 1)[..., None] * along - points) ** 2).sum(-1)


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
