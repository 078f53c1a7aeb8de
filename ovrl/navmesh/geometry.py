"""Points as tuples, for kernels. "Flat" means seen from above, ignoring height.

All of it is float32, without fastmath and in Detour's order of operations: whether an agent at a wall is
just inside or just outside decides its next step, so equal answers need equal rounding.
"""

from typing import Any

import numpy as np
from numba import njit
from numba.extending import register_jitable
from numpy.typing import ArrayLike, NDArray

from ovrl.errors import OvrlError

kernel = njit(cache=True, nogil=True, error_model="numpy")
"""Called from Python."""
inner = register_jitable(_nrt=False, error_model="numpy")
"""Compiled into kernels, and plain Python elsewhere. It allocates nothing, so it skips reference counting."""

variable: Any = np.int64
"""Wraps an integer constant, since numba compiles a function again for each literal that it is passed."""

Point = tuple[Any, Any, Any]
Record = Any
Array = Any

ZERO, HALF, ONE = np.float32(0), np.float32(0.5), np.float32(1)
INFINITY, NAN = np.float32(np.inf), np.float32(np.nan)
MILLIMETRE = np.float32(0.001)
PARALLEL = np.float32(1e-6)


def as_points(points: ArrayLike) -> NDArray[np.float32]:
    """[N, 3]. Always a copy, so that kernels meet one kind of array and compile once."""
    points_N3 = np.array(points, np.float32, order="C", ndmin=2)
    if points_N3.shape[1:] == (3,):
        return points_N3
    if points_N3.size == 0:
        return points_N3.reshape(0, 3)
    raise OvrlError(f"Points have shape {np.shape(points)}; give one as [3], or several as [N, 3].")


@inner
def row(points_N3: Array, index: int) -> Point:
    return points_N3[index, 0], points_N3[index, 1], points_N3[index, 2]


@inner
def put(points_N3: Array, index: int, point: Point) -> None:
    points_N3[index, 0], points_N3[index, 1], points_N3[index, 2] = point


@inner
def fill(array: Array, value: Any) -> None:
    for index in range(len(array)):
        array[index] = value


@inner
def edge(shape: Record, index: int) -> tuple[Point, Point]:
    """The ends of an edge of a polygon or triangle."""
    return row(shape.corners, index), row(shape.corners, index + 1)


@inner
def between(a: Point, b: Point, share: Any) -> Point:
    return a[0] + (b[0] - a[0]) * share, a[1] + (b[1] - a[1]) * share, a[2] + (b[2] - a[2]) * share


@inner
def squared_gap(a: Point, b: Point) -> Any:
    x, y, z = b[0] - a[0], b[1] - a[1], b[2] - a[2]
    return x * x + y * y + z * z


@inner
def gap(a: Point, b: Point) -> Any:
    return np.sqrt(squared_gap(a, b))


@inner
def flat_squared_gap(a: Point, b: Point) -> Any:
    x, z = b[0] - a[0], b[2] - a[2]
    return x * x + z * z


@inner
def turn(origin: Point, a: Point, b: Point) -> Any:
    """Twice the flat area of the triangle; positive if it is wound as polygons are, to face up."""
    return (b[0] - origin[0]) * (a[2] - origin[2]) - (a[0] - origin[0]) * (b[2] - origin[2])


@inner
def closest_on_edge(shape: Record, index: int, point: Point) -> tuple[Point, Any]:
    """The edge's closest point seen from above, and the flat squared distance to it."""
    a, b = edge(shape, index)
    share = (b[0] - a[0]) * (point[0] - a[0]) + (b[2] - a[2]) * (point[2] - a[2])
    length = flat_squared_gap(a, b)
    if length > ZERO:
        share /= length
    closest = between(a, b, min(max(share, ZERO), ONE))
    return closest, flat_squared_gap(closest, point)


@inner
def covers(polygon: Record, point: Point) -> bool:
    """Whether the point is over the polygon: a ray along +X leaves through an odd number of edges."""
    inside = False
    for side in range(polygon.count):
        b, a = edge(polygon, side)
        if (a[2] > point[2]) != (b[2] > point[2]):
            inside ^= point[0] < (b[0] - a[0]) * (point[2] - a[2]) / (b[2] - a[2]) + a[0]
    return inside
