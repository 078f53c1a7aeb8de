"""Which vertices can be seen from a point, looking along the navmesh.

Every leg of a path is such a line of sight, so the shortest way through them bounds habitat-sim's distance from
below. That holds only if none is missed, so whatever is within a millimetre of being seen counts as seen.
Shapes: N origins, P polygons, V vertices.
"""

from typing import NamedTuple

import numpy as np

from ovrl.navmesh.detour import MAX_CORNERS
from ovrl.navmesh.geometry import (
    MILLIMETRE,
    ZERO,
    Array,
    Point,
    Record,
    closest_on_edge,
    edge,
    fill,
    flat_squared_gap,
    inner,
    kernel,
    row,
    turn,
)
from ovrl.navmesh.surface import NONE

HIDDEN, GLIMPSED, UNDERFOOT = 0, 1, 2
UNDERFOOT_SQUARED = np.float32(0.002**2)
MAX_PENDING, MAX_BEAMS = 256, 20_000
BEAM = np.dtype([("polygon", "i4"), ("parent", "i4"), ("rims", "f4", (2, 3))])
"""What is seen of a polygon through a gap, which lies between the rays from the origin through the two rims."""


class View(NamedTuple):
    polygons: Array
    """[P] HIDDEN, GLIMPSED or UNDERFOOT."""
    vertices: Array
    """[V] true if seen."""
    underfoot: Array
    beams: Array


@kernel
def new_view(polygon_count: int, vertex_count: int) -> View:
    return View(
        np.empty(polygon_count, np.uint8),
        np.empty(vertex_count, np.uint8),
        np.empty(polygon_count, np.int64),
        np.empty(MAX_PENDING + MAX_CORNERS, BEAM),
    )


@inner
def _aim(beam: Record, polygon: np.int32, parent: np.int32, first: Point, second: Point) -> None:
    beam.polygon, beam.parent = polygon, parent
    for axis in range(3):
        beam.rims[0, axis], beam.rims[1, axis] = first[axis], second[axis]


@inner
def _follow_beams(polygons: Array, view: View, origin: Point) -> bool:
    """Trace the first beam through every gap that it meets. False if there are too many to follow."""
    pending = 1
    for _ in range(MAX_BEAMS):
        if pending == 0 or pending > MAX_PENDING:
            break
        pending -= 1
        beam = view.beams[pending]
        current, parent, first, second = beam.polygon, beam.parent, row(beam.rims, 0), row(beam.rims, 1)
        if view.polygons[current] == UNDERFOOT:
            continue
        view.polygons[current] = GLIMPSED
        first_slack = -MILLIMETRE * np.sqrt(flat_squared_gap(origin, first))
        second_slack = -MILLIMETRE * np.sqrt(flat_squared_gap(origin, second))
        polygon = polygons[current]
        for side in range(polygon.count):
            a, b = edge(polygon, side)
            if turn(origin, a, second) < second_slack:
                continue
            past_first = turn(origin, first, a)
            if past_first >= first_slack:
                view.vertices[polygon.vertices[side]] = True
            neighbour = polygon.neighbours[side]
            if neighbour in (np.int32(NONE), parent) or turn(origin, first, b) < first_slack:
                continue
            if turn(origin, a, b) >= -MILLIMETRE * np.sqrt(flat_squared_gap(a, b)):  # leads away from the origin
                narrowed = a if past_first > ZERO else first, b if turn(origin, b, second) > ZERO else second
                _aim(view.beams[pending], neighbour, current, narrowed[0], narrowed[1])
                pending += 1
    return pending == 0


@inner
def look(polygons: Array, view: View, home: int, origin: Point) -> None:
    """Fill the view from a point of the polygon `home`."""
    fill(view.polygons, np.uint8(HIDDEN))
    fill(view.vertices, np.uint8(False))
    view.underfoot[0], view.polygons[home] = home, UNDERFOOT
    head, tail = 0, 1
    while head < tail:
        current = view.underfoot[head]
        polygon = polygons[current]
        head += 1
        for side in range(polygon.count):
            view.vertices[polygon.vertices[side]] = True
            neighbour = polygon.neighbours[side]
            if neighbour == NONE or view.polygons[neighbour] == UNDERFOOT:
                continue
            if closest_on_edge(polygon, side, origin)[1] < UNDERFOOT_SQUARED:
                view.underfoot[tail], view.polygons[neighbour] = neighbour, UNDERFOOT
                tail += 1
                continue
            a, b = edge(polygon, side)
            _aim(view.beams[0], neighbour, np.int32(current), a, b)
            if not _follow_beams(polygons, view, origin):
                fill(view.polygons, np.uint8(GLIMPSED))
                fill(view.vertices, np.uint8(True))
                return


@kernel
def sightlines(polygons: Array, vertex_count: int, homes_N: Array, origins_N3: Array, pairs: Array) -> int:
    """Write (origin, vertex seen) to the rows of `pairs`, while there is room. Gives the rows needed."""
    view, count = new_view(len(polygons), vertex_count), 0
    for index in range(len(homes_N)):
        look(polygons, view, homes_N[index], row(origins_N3, index))
        for vertex in range(vertex_count):
            if view.vertices[vertex]:
                if count < len(pairs):
                    pairs[count, 0], pairs[count, 1] = index, vertex
                count += 1
    return count
