"""Rectangles on the floor, and poses that carry a local frame into the house.

Geometry must not depend on the machine, so it uses only exactly rounded operations: sines are cut
to nine places, and no product goes through BLAS.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Span = tuple[float, float]

TOUCH = 1e-6
"""Things that share less than this only touch."""


@lru_cache(maxsize=1024)
def cos_sin(degrees: float) -> tuple[float, float]:
    angle = math.radians(degrees)
    return round(math.cos(angle), 9), round(math.sin(angle), 9)


def centred(size: float, middle: float = 0.0) -> Span:
    return middle - size / 2, middle + size / 2


def divided(span: Span, count: int, gap: float = 0.0) -> list[Span]:
    """Equal parts of a span, `gap` apart."""
    step = (span[1] - span[0]) / count
    return [(span[0] + step * i + gap / 2, span[0] + step * (i + 1) - gap / 2) for i in range(count)]


class Rect(NamedTuple):
    x0: float
    z0: float
    x1: float
    z1: float

    @property
    def width(self) -> float:
        return self.x1 - self.x0

    @property
    def depth(self) -> float:
        return self.z1 - self.z0

    @property
    def centre(self) -> tuple[float, float]:
        return (self.x0 + self.x1) / 2, (self.z0 + self.z1) / 2

    def grown(self, margin: float) -> "Rect":
        return Rect(self.x0 - margin, self.z0 - margin, self.x1 + margin, self.z1 + margin)

    def meet(self, other: "Rect") -> "Rect":
        """The common part. Along an axis on which the two lie apart, its size is minus the gap."""
        return Rect(max(self.x0, other.x0), max(self.z0, other.z0), min(self.x1, other.x1), min(self.z1, other.z1))

    def overlaps(self, other: "Rect") -> bool:
        return (
            self.x0 + TOUCH < other.x1
            and other.x0 + TOUCH < self.x1
            and self.z0 + TOUCH < other.z1
            and other.z0 + TOUCH < self.z1
        )

    def contains(self, other: "Rect") -> bool:
        outer = self.grown(TOUCH)
        return outer.x0 <= other.x0 and other.x1 <= outer.x1 and outer.z0 <= other.z0 and other.z1 <= outer.z1

    def gap(self, other: "Rect") -> float:
        common = self.meet(other)
        across, along = min(common.width, 0.0), min(common.depth, 0.0)
        return math.sqrt(across * across + along * along)


def enclosing(rects: list[Rect]) -> Rect:
    x0, z0, x1, z1 = zip(*rects, strict=True)
    return Rect(min(x0), min(z0), max(x1), max(z1))


class Pose(NamedTuple):
    """A turn about +Y and then a shift. Furniture has its back at local z = 0 and faces +z."""

    x: float = 0.0
    z: float = 0.0
    degrees: float = 0.0
    y: float = 0.0

    def point(self, x: float, z: float) -> tuple[float, float]:
        cos, sin = cos_sin(self.degrees)
        return self.x + x * cos + z * sin, self.z - x * sin + z * cos

    def then(self, local: "Pose") -> "Pose":
        return Pose(*self.point(local.x, local.z), (self.degrees + local.degrees) % 360, self.y + local.y)

    def inverse(self) -> "Pose":
        return Pose(degrees=-self.degrees).then(Pose(-self.x, -self.z, y=-self.y))

    def rect(self, local: Rect) -> Rect:
        """The smallest rectangle that holds the moved one."""
        xs, zs = zip(*(self.point(x, z) for x in (local.x0, local.x1) for z in (local.z0, local.z1)), strict=True)
        return Rect(min(xs), min(zs), max(xs), max(zs))

    def turn(self, vectors: Floats) -> Floats:
        cos, sin = cos_sin(self.degrees)
        x, y, z = vectors[..., 0], vectors[..., 1], vectors[..., 2]
        return np.stack([x * cos + z * sin, y, z * cos - x * sin], axis=-1)

    def move(self, points: Floats) -> Floats:
        return self.turn(points) + np.array([self.x, self.y, self.z])


class Wall(NamedTuple):
    """One side of a room, seen from inside: local x runs along it from 0, and local z into the room."""

    pose: Pose
    length: float
    reach: float
    """The distance to the opposite wall."""


def walls_of(rect: Rect) -> list[Wall]:
    width, depth = round(rect.width, 6), round(rect.depth, 6)
    return [
        Wall(Pose(rect.x0, rect.z0, 0), width, depth),
        Wall(Pose(rect.x0, rect.z1, 90), depth, width),
        Wall(Pose(rect.x1, rect.z1, 180), width, depth),
        Wall(Pose(rect.x1, rect.z0, 270), depth, width),
    ]
