"""Kernels that put points on the navmesh, and measure the room around them.

Shapes: N points.
"""

from typing import Any

import numpy as np

from ovrl.navmesh.geometry import (
    INFINITY,
    NAN,
    PARALLEL,
    ZERO,
    Array,
    Point,
    Record,
    closest_on_edge,
    covers,
    inner,
    kernel,
    put,
    row,
    squared_gap,
    turn,
)
from ovrl.navmesh.surface import NONE, Surface

FLAT_REACH, VERTICAL_REACH = np.float32(2), np.float32(4)
SCORE_LIMITS = (np.float32(1e-6), np.float32(0.1), INFINITY)
"""Searches widen: most points are on the navmesh or within a step of it, and a tight limit prunes the tree."""


@inner
def _closest_on_edges(triangles: Array, polygon: Record, point: Point, outer_only: np.bool_) -> Point:
    best, least = (NAN, NAN, NAN), INFINITY
    for index in range(polygon.first_triangle, polygon.end_triangle):
        for side in (2, 0, 1):
            if triangles[index].outer[side] or not outer_only:
                closest, squared = closest_on_edge(triangles[index], side, point)
                if squared < least:
                    best, least = closest, squared
    return best


@inner
def height_at(triangles: Array, polygon: Record, point: Point) -> Any:
    """The height of the polygon under a point that it covers."""
    for index in range(polygon.first_triangle, polygon.end_triangle):
        corners = triangles[index].corners
        a, b, c = row(corners, 0), row(corners, 1), row(corners, 2)
        whole, towards_c, towards_b = turn(a, b, c), turn(a, b, point), turn(a, point, c)
        if whole < ZERO:
            whole, towards_c, towards_b = -whole, -towards_c, -towards_b
        if whole >= PARALLEL and towards_c >= ZERO and towards_b >= ZERO and towards_c + towards_b <= whole:
            return a[1] + ((c[1] - a[1]) * towards_c + (b[1] - a[1]) * towards_b) / whole
    return _closest_on_edges(triangles, polygon, point, np.bool_(False))[1]


@inner
def _score(surface: Surface, polygon: Record, point: Point) -> tuple[Point, Any]:
    """The polygon's closest point and its squared distance, which is 0 within a climb above or below."""
    if covers(polygon, point):
        height = height_at(surface.triangles, polygon, point)
        excess = max(abs(point[1] - height) - surface.climb, ZERO)
        return (point[0], height, point[2]), excess * excess
    closest = _closest_on_edges(surface.triangles, polygon, point, np.bool_(True))
    return closest, squared_gap(closest, point)


@inner
def project(surface: Surface, point: Point) -> tuple[int, Point]:
    """The nearest polygon and the point on it; NONE and NaNs if there is none within reach."""
    found, best = NONE, (NAN, NAN, NAN)
    if not np.isfinite(point[0] + point[1] + point[2]):
        return found, best
    for limit in SCORE_LIMITS:
        least, place = limit, 0
        while place < len(surface.tree) and least > ZERO:
            node = surface.tree[place]
            x = max(node.low[0] - point[0], point[0] - node.high[0], ZERO)
            y = max(node.low[1] - point[1], point[1] - node.high[1], ZERO)
            z = max(node.low[2] - point[2], point[2] - node.high[2], ZERO)
            excess = max(y - surface.climb, ZERO)
            if x * x + excess * excess + z * z > least or max(x, z) > FLAT_REACH or y > VERTICAL_REACH:
                place += max(-node.index, 1)
                continue
            place += 1
            if node.index >= 0 and surface.polygons[node.index].island != NONE:
                closest, score = _score(surface, surface.polygons[node.index], point)
                if score < least:
                    found, best, least = node.index, closest, score
        if found != NONE:
            break
    return found, best


@kernel
def project_all(surface: Surface, points_N3: Array) -> tuple[Array, Array]:
    """Each point's polygon [N] and its place on it [N, 3]."""
    polygons_N, snapped_N3 = np.empty(len(points_N3), np.int64), np.empty_like(points_N3)
    for index in range(len(points_N3)):
        polygons_N[index], snapped = project(surface, row(points_N3, index))
        put(snapped_N3, index, snapped)
    return polygons_N, snapped_N3


@kernel
def clearances(polygons: Array, homes_N: Array, snapped_N3: Array, limit: Any) -> Array:
    """[N] flat distance to the closest wall, spreading through every edge that is nearer than the best so far."""
    result_N = np.empty(len(homes_N), np.float32)
    queue, queued_for = np.empty(len(polygons), np.int64), np.zeros(len(polygons), np.int64)
    for index in range(len(homes_N)):
        if homes_N[index] == NONE:
            result_N[index] = INFINITY
            continue
        point, least = row(snapped_N3, index), limit * limit
        queue[0], queued_for[homes_N[index]] = homes_N[index], index + 1
        head, tail = 0, 1
        while head < tail:
            polygon = polygons[queue[head]]
            head += 1
            for side in range(polygon.count):
                squared, neighbour = closest_on_edge(polygon, side, point)[1], polygon.neighbours[side]
                if neighbour == NONE:
                    least = min(least, squared)
                elif squared <= least and queued_for[neighbour] <= index:
                    queue[tail], queued_for[neighbour] = neighbour, index + 1
                    tail += 1
        result_N[index] = np.sqrt(least)
    return result_N
