"""The kernel that moves a point along the navmesh, as `try_step` of habitat-sim v0.3.4 does.

Shapes: N steps.
"""

from typing import Any

import numpy as np

from ovrl.navmesh.geometry import (
    HALF,
    INFINITY,
    MILLIMETRE,
    ONE,
    PARALLEL,
    ZERO,
    Array,
    Point,
    Record,
    between,
    closest_on_edge,
    covers,
    edge,
    flat_squared_gap,
    gap,
    inner,
    kernel,
    put,
    row,
    variable,
)
from ovrl.navmesh.nearest import height_at, project
from ovrl.navmesh.surface import NONE, Surface

MAX_VISITS = 64
NUDGE = np.float32(1e-4)
VISIT = np.dtype([("polygon", "i8"), ("parent", "i8")])


@inner
def _slide(polygons: Array, visits: Array, start: Point, target: Point) -> tuple[int, Point]:
    """Spread from the first visit through edges near the step. Gives the visit where it ends, and the point."""
    middle, reach = between(start, target, HALF), gap(start, target) * HALF + MILLIMETRE
    last, end, least = NONE, start, INFINITY
    head, tail = variable(0), 1
    while head < tail:
        polygon = polygons[visits[head].polygon]
        if covers(polygon, target):
            return head, target
        for following in range(polygon.count):
            side = following - 1 if following else polygon.count - 1  # Detour's order settles ties
            neighbour = polygon.neighbours[side]
            if neighbour == NONE:
                closest, squared = closest_on_edge(polygon, side, target)
                if squared < least:
                    last, end, least = head, closest, squared
            elif tail < MAX_VISITS and closest_on_edge(polygon, side, middle)[1] <= reach * reach:
                visits[tail].polygon, visits[tail].parent = neighbour, head
                earlier = 0
                while visits[earlier].polygon != neighbour:
                    earlier += 1
                tail += earlier == tail
        head += 1
    return last, end


@inner
def _crossing(a: Point, b: Point, start: Point, target: Point) -> Any:
    """How far from a to b the step crosses that wall, as a share; negative if it does not."""
    wall_x, wall_z, step_x, step_z = b[0] - a[0], b[2] - a[2], target[0] - start[0], target[2] - start[2]
    apart_x, apart_z = a[0] - start[0], a[2] - start[2]
    slant = wall_x * step_z - wall_z * step_x
    along_wall = (step_x * apart_z - step_z * apart_x) / slant
    along_step = (wall_x * apart_z - wall_z * apart_x) / slant
    return along_wall if abs(slant) >= PARALLEL and along_wall <= ONE and ZERO <= along_step <= ONE else -ONE


@inner
def _stop_at_wall(polygons: Array, visits: Array, last: int, start: Point, target: Point, end: Point) -> Point:
    """Of the walls that the step crosses in the polygons slid through, the one nearest the target; else `end`."""
    least = INFINITY
    while last != NONE:
        polygon = polygons[visits[last].polygon]
        for side in range(polygon.count):
            a, b = edge(polygon, side)
            share = _crossing(a, b, start, target)
            if polygon.walls[side] and share >= ZERO:
                hit = between(a, b, share)
                if flat_squared_gap(hit, target) < least:
                    end, least = hit, flat_squared_gap(hit, target)
        last = visits[last].parent
    return end


@inner
def _nudge_inside(polygon: Record, point: Point) -> Point:
    x = y = z = ZERO
    for index in range(polygon.count):
        corner = row(polygon.corners, index)
        x, y, z = x + corner[0], y + corner[1], z + corner[2]
    count = np.float32(polygon.count)
    centre = (x / count, y / count, z / count)
    return between(point, centre, NUDGE / max(gap(point, centre), NUDGE))


@inner
def _island_at(surface: Surface, point: Point) -> int:
    polygon = project(surface, point)[0]
    return NONE if polygon == NONE else surface.polygons[polygon].island


@inner
def _step(surface: Surface, visits: Array, origin: Point, target: Point, sliding: bool) -> Point:
    home, start = project(surface, origin)
    if home == NONE or _island_at(surface, target) != surface.polygons[home].island:
        return origin
    visits[0].polygon, visits[0].parent = home, NONE
    last, end = _slide(surface.polygons, visits, start, target)
    if last == NONE:
        return origin
    if not sliding:
        end = _stop_at_wall(surface.polygons, visits, last, start, target, end)
    polygon = surface.polygons[visits[last].polygon]
    if covers(polygon, end):
        end = (end[0], height_at(surface.triangles, polygon, end), end[2])
    # On a wall with no thickness, the point could belong to the island beyond.
    return end if _island_at(surface, end) == polygon.island else _nudge_inside(polygon, end)


@kernel
def step_all(surface: Surface, origins_N3: Array, targets_N3: Array, sliding: bool) -> Array:
    ends_N3, visits = np.empty_like(origins_N3), np.empty(MAX_VISITS, VISIT)
    for index in range(len(origins_N3)):
        put(ends_N3, index, _step(surface, visits, row(origins_N3, index), row(targets_N3, index), sliding))
    return ends_N3
