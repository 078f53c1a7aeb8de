"""How far points stray from segments, and which of them a line needs. In float32, in Recast's order of operations.

Shapes: N points, K corners.
"""

from typing import Any

import numpy as np

from ovrl.navmesh.geometry import ONE, ZERO, Array, Point, between, inner, kernel, row, squared_gap, variable

SHORTEST = np.float32(1e-30)


@inner
def _squared_error(point: Point, start: Point, end: Point) -> Any:
    along = ZERO
    for axis in range(3):
        along += (point[axis] - start[axis]) * (end[axis] - start[axis])
    share = along / max(squared_gap(start, end), SHORTEST)
    return squared_gap(point, between(start, end, min(max(share, ZERO), ONE)))


@kernel
def squared_errors(points_N3: Array, ring_K3: Array) -> Array:
    """[K, N]: from each edge of a ring to each point."""
    errors_KN = np.empty((len(ring_K3), len(points_N3)), np.float32)
    for side in range(len(ring_K3)):
        start, end = row(ring_K3, side), row(ring_K3, (side + 1) % len(ring_K3))
        for index in range(len(points_N3)):
            errors_KN[side, index] = _squared_error(row(points_N3, index), start, end)
    return errors_KN


@inner
def _split(line_N3: Array, first: int, last: int, limit: Any, by_length: bool) -> int:
    """Where to split a stretch, or `first` if it is within the limit.

    It is read from its lesser end, so that the polygons on both sides of it get the same answer.
    """
    start, end, origin, direction = row(line_N3, first), row(line_N3, last), first, 1
    if not (start[0], start[2]) < (end[0], end[2]):
        start, end, origin, direction = end, start, last, -1
    chosen, worst = first, limit * limit
    if by_length:
        if last - first > 1 and squared_gap(start, end) > worst:
            chosen = origin + direction * ((last - first) // 2)
        return chosen
    for offset in range(1, last - first):
        error = _squared_error(row(line_N3, origin + direction * offset), start, end)
        if error > worst:
            chosen, worst = origin + direction * offset, error
    return chosen


@kernel
def needed_points(line_N3: Array, error: Any, longest: Any) -> Array:
    """[N] true at the ends, then at enough points to stay within `error`, then to halve stretches over `longest`."""
    needed_N = np.zeros(len(line_N3), np.bool_)
    needed_N[0] = needed_N[-1] = True
    for limit, by_length in ((error, False), (longest, True)):
        first = variable(0)
        while first < len(line_N3) - 1:
            last = first + 1
            while not needed_N[last]:
                last += 1
            chosen = _split(line_N3, first, last, limit, by_length)
            needed_N[chosen] = True
            if chosen == first:
                first = last
    return needed_N
