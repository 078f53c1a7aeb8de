"""Triangulating a convex polygon, seen from above.

Shapes: N points.
"""

import numpy as np

from ovrl.navmesh.baking.plane import edges
from ovrl.navmesh.geometry import Array

Triangle = list[int]
FLIP_TOLERANCE = 1e-6


def zip_outline(points_N3: Array, outline: list[int], corner_count: int) -> list[Triangle]:
    """Start at the corner with the smallest ear, then advance along whichever side makes the smaller triangle."""
    flat = points_N3[outline, ::2]
    lengths = np.sqrt(((flat[:, None] - flat) ** 2).sum(-1))
    count = len(outline)

    def perimeter(tip: int) -> np.float32:
        before, after = tip - 1, (tip + 1) % count
        return lengths[before, tip] + lengths[tip, after] + lengths[after, before]

    start = min((index for index, point in enumerate(outline) if point < corner_count), key=perimeter)
    left, right = (start + 1) % count, (start - 1) % count
    triangles = [[start, left, right]]
    for _ in range(count - 3):
        on_left, on_right = (left + 1) % count, (right - 1) % count
        if lengths[left, on_left] + lengths[on_left, right] < lengths[right, on_right] + lengths[left, on_right]:
            triangles.append([left, on_left, right])
            left = on_left
        else:
            triangles.append([left, on_right, right])
            right = on_right
    return [[outline[index] for index in triangle] for triangle in triangles]


def insert_point(points_N3: Array, triangles: list[Triangle], holder: int) -> list[Triangle]:
    """Split a triangle at the last point, then flip edges until the triangulation is Delaunay's."""
    flat = points_N3[:, ::2].tolist()
    split = [[a, b, len(flat) - 1] for a, b in edges(triangles[holder])]
    facing = {}  # the third corner of each directed edge's triangle
    for a, b, c in triangles[:holder] + triangles[holder + 1 :] + split:
        facing.update({(a, b): c, (b, c): a, (c, a): b})
    doubtful = list(facing)
    for _ in range(len(doubtful) ** 2):  # far more than it needs, unless rounding has folded the polygon
        if not doubtful:
            break
        a, b = doubtful.pop()
        if (a, b) not in facing or (b, a) not in facing:
            continue
        c, d = facing[a, b], facing[b, a]
        if (c, d) in facing or not _in_circle(flat[a], flat[b], flat[c], flat[d]):
            continue
        del facing[a, b], facing[b, a]
        facing.update({(c, a): d, (a, d): c, (d, c): a, (d, b): c, (b, c): d, (c, d): b})
        doubtful += [(c, a), (a, d), (d, b), (b, c)]
    return [[a, b, c] for (a, b), c in facing.items() if a < min(b, c)]


def _in_circle(a: list[float], b: list[float], c: list[float], point: list[float]) -> bool:
    (ax, az), (bx, bz), (cx, cz) = ((x - point[0], z - point[1]) for x, z in (a, b, c))
    lifted = (ax * ax + az * az) * (cx * bz - bx * cz) + (bx * bx + bz * bz) * (ax * cz - cx * az)
    return lifted + (cx * cx + cz * cz) * (bx * az - ax * bz) > FLIP_TOLERANCE
