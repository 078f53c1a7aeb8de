"""The few solids that everything is modelled from. Triangles are counter-clockwise from outside.

Shapes: V vertices, F triangles, R rows and C columns of a sheet.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .space import Floats, Pose, Rect, Span, centred, cos_sin

Colour = tuple[float, float, float]
Faces = NDArray[np.int64]


class Finish(NamedTuple):
    texture: str
    colour: Colour = (1.0, 1.0, 1.0)
    """Multiplies the texture."""
    repeat: float = 1.0
    """Metres after which the texture repeats."""
    glows: bool = False


class Part(NamedTuple):
    finish: Finish
    positions_V3: Floats
    normals_V3: Floats
    uvs_V2: Floats
    faces_F3: Faces
    casts_shadow: bool = False


@cache
def sheet_faces(rows: int, columns: int) -> Faces:
    """Two triangles a cell, facing whoever sees columns run to the right and rows upwards."""
    corner = (np.arange(rows - 1)[:, None] * columns + np.arange(columns - 1)).reshape(-1, 1)
    return (corner + np.array([0, 1, columns + 1, 0, columns + 1, columns])).reshape(-1, 3)


def _unit_cube() -> tuple[Floats, Floats, NDArray[np.int64], Faces, Faces]:
    """Four corners a side, their normals and texture axes; the sides' triangles, and those of a bevel."""
    sides = list(product(range(3), (0, 1)))
    vertices = [(axis, corner) for axis, end in sides for corner in product((0, 1), repeat=3) if corner[axis] == end]
    corners = np.array([corner for _, corner in vertices], float)
    normals = np.array([np.eye(3)[axis] * (2 * corner[axis] - 1) for axis, corner in vertices])
    texture_axes = np.array([[(2, 1), (0, 2), (0, 1)][axis] for axis, _ in vertices])
    flat = [[4 * side + i for i in triangle] for side in range(6) for triangle in ((0, 1, 3), (0, 3, 2))]
    bevel = []
    for corner in product((0, 1), repeat=3):
        bevel.append([vertices.index((axis, corner)) for axis in range(3)])
        for along in (axis for axis in range(3) if corner[axis] == 0):
            far = tuple(1 if axis == along else end for axis, end in enumerate(corner))
            a, b, c, d = (vertices.index((axis, end)) for axis in range(3) if axis != along for end in (corner, far))
            bevel += [[a, b, d], [a, d, c]]
    faces = np.array(flat + bevel)
    points = (corners - 0.5 + normals)[faces]
    inward = (np.cross(points[:, 1] - points[:, 0], points[:, 2] - points[:, 0]) * points[:, 0]).sum(1) < 0
    faces[inward] = faces[inward, ::-1]
    return corners, normals, texture_axes, faces[: len(flat)], faces


_CORNERS, _NORMALS, _TEXTURE_AXES, _BOX_FACES, _BEVELLED_FACES = _unit_cube()
_PICTURE_UVS = np.array([[0.0, 1.0], [1.0, 1.0], [0.0, 0.0], [1.0, 0.0]])
_FORWARD, _UP = np.array([0.0, 0.0, 1.0]), np.array([0.0, 1.0, 0.0])


def _unit(vectors: Floats) -> Floats:
    x, y, z = vectors[..., 0], vectors[..., 1], vectors[..., 2]
    return vectors / np.maximum(np.sqrt(x * x + y * y + z * z), 1e-9)[..., None]


@dataclass
class Piece:
    """One labelled object in its own frame: centred on x = 0, back at z = 0, facing +z."""

    category: str
    parts: list[Part] = field(default_factory=list)

    @cached_property
    def bounds(self) -> tuple[Rect, Span]:
        """The footprint and the span of heights. Ask only once the piece is complete."""
        points = np.concatenate([part.positions_V3 for part in self.parts])
        (x0, y0, z0), (x1, y1, z1) = points.min(0).tolist(), points.max(0).tolist()
        return Rect(x0, z0, x1, z1), (y0, y1)

    @property
    def width(self) -> float:
        return self.bounds[0].width

    @property
    def depth(self) -> float:
        return self.bounds[0].depth

    @property
    def height(self) -> float:
        return self.bounds[1][1]

    def box(self, finish: Finish, x: Span, y: Span, z: Span, climb: float = 0.0) -> None:
        """`climb` raises the front by so many metres, as for a handrail."""
        spans = np.array([x, y, z], float)
        positions = np.where(_CORNERS, spans[:, 1], spans[:, 0])
        uvs = np.take_along_axis(positions, _TEXTURE_AXES, 1) / finish.repeat
        positions[:, 1] += climb * _CORNERS[:, 2]
        self.parts.append(Part(finish, positions, _NORMALS, uvs, _BOX_FACES, casts_shadow=not climb))

    def cushion(self, finish: Finish, x: Span, y: Span, z: Span, radius: float = 0.04, lean: float = 0.0) -> None:
        """A bevelled box, which smooth shading makes look round. `lean` moves its top backwards."""
        low, high = np.array([x, y, z], float).T
        bevel = np.minimum(radius, (high - low) * 0.45)
        positions = np.where(_CORNERS, high - bevel, low + bevel) + _NORMALS * bevel
        uvs = (positions[:, :2] + positions[:, 2:] * (0.0, 1.0)) / finish.repeat
        uvs[:8, 0] += (positions[:8, 2] - (z[0] + z[1]) / 2) * 0.1 / finish.repeat
        positions[:, 2] -= lean * (positions[:, 1] - y[0]) / (y[1] - y[0])
        self.parts.append(Part(finish, positions, _NORMALS, uvs, _BEVELLED_FACES, casts_shadow=True))

    def legs(self, finish: Finish, x: Span, z: Span, height: float, thickness: float = 0.05) -> None:
        for left, back in product((x[0], x[1] - thickness), (z[0], z[1] - thickness)):
            self.box(finish, (left, left + thickness), (0.0, height), (back, back + thickness))

    def pole(self, finish: Finish, x: float, y: Span, z: float, thickness: float = 0.03) -> None:
        self.box(finish, centred(thickness, x), y, centred(thickness, z))

    def panel(self, finish: Finish, x: Span, y: Span, z: float) -> None:
        """An upright rectangle that faces +z and shows its whole texture once."""
        positions = np.array([(across, up, z) for up in y for across in x])
        self.parts.append(Part(finish, positions, np.tile(_FORWARD, (4, 1)), _PICTURE_UVS, sheet_faces(2, 2)))

    def plate(self, finish: Finish, x: Span, y: float, z: Span) -> None:
        """As `panel`, but lying face up."""
        positions = np.array([(across, y, along) for along in z[::-1] for across in x])
        self.parts.append(Part(finish, positions, np.tile(_UP, (4, 1)), _PICTURE_UVS, sheet_faces(2, 2)))

    def sheet(self, finish: Finish, points_RC3: Floats, uvs_RC2: Floats, keep: NDArray[np.bool_] | None = None) -> None:
        """A smooth surface through a grid of points, less the cells that `keep` [R - 1, C - 1] leaves out."""
        normals = _unit(np.cross(np.gradient(points_RC3, axis=1), np.gradient(points_RC3, axis=0)))
        faces = sheet_faces(*points_RC3.shape[:2])
        if keep is not None:
            faces = faces[np.repeat(keep.ravel(), 2)]
        self.parts.append(
            Part(finish, points_RC3.reshape(-1, 3), normals.reshape(-1, 3), uvs_RC2.reshape(-1, 2), faces)
        )

    def lathe(
        self, finish: Finish, profile: Sequence[Span], x: float, z: float, stretch: float = 1.0, sides: int = 10
    ) -> None:
        """Spin (radius, height) points about an upright axis: up the outside, then inwards over the top."""
        radii, heights = np.array(profile).T[:, :, None]
        cos, sin = np.array([cos_sin(360 * (side % sides) / sides) for side in range(sides + 1)]).T
        points = np.stack(np.broadcast_arrays(x + radii * sin, heights, z + radii * cos * stretch), -1).reshape(-1, 3)
        outward, upward = np.gradient(heights, axis=0), -np.gradient(radii, axis=0)
        normals = _unit(np.stack(np.broadcast_arrays(outward * sin, upward, outward * cos), -1).reshape(-1, 3))
        uvs = (points[:, :2] + points[:, 2:] * (0.0, 1.0)) / finish.repeat
        faces = sheet_faces(len(profile), sides + 1)
        # A ring of no radius leaves one triangle of each cell with no area.
        faces = faces[(np.repeat(radii.ravel(), sides + 1)[faces] > 0).sum(1) > 1]
        self.parts.append(Part(finish, points, normals, uvs, faces, casts_shadow=True))

    def leaf(self, finish: Finish, root: Pose, reach: float, rise: float, droop: float, width: float) -> None:
        """A blade seen from both sides, which arches from `root` along its +z."""
        along = np.array([0.0, 0.4, 0.4, 0.75, 0.75, 1.0])
        across = np.array([0.0, -0.5, 0.5, -0.42, 0.42, 0.0])
        # Twisted a little, so that no blade vanishes edge-on.
        heights = rise * along - droop * along * along + across * width * 0.7
        points = root.move(np.stack([across * width, heights, reach * along], -1))
        normals = np.tile(root.turn(_unit(np.array([0.0, 1.0, 0.5]))), (6, 1))
        front = np.array([[0, 1, 2], [1, 3, 4], [1, 4, 2], [3, 5, 4]])
        uvs = np.stack([across + 0.5, along], -1)
        self.parts.append(Part(finish, points, normals, uvs, np.concatenate([front, front[:, ::-1]])))


class Placed(NamedTuple):
    piece: Piece
    pose: Pose = Pose()

    @property
    def rect(self) -> Rect:
        return self.pose.rect(self.piece.bounds[0])

    @property
    def heights(self) -> Span:
        low, high = self.piece.bounds[1]
        return low + self.pose.y, high + self.pose.y

    def at(self, pose: Pose) -> "Placed":
        return Placed(self.piece, pose.then(self.pose))


Group = list[Placed]
"""Pieces that are placed as one, such as a bed and its night stands."""
