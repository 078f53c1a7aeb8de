"""A scene as the readers deliver it: flat-shaded triangles in Habitat's world frame (metres, +Y up).

Shapes: T triangles, H and W texels.
"""

from dataclasses import dataclass
from enum import IntEnum
from typing import Literal

import numpy as np
from numpy.typing import NDArray

Up = Literal["y", "z"]


class Wrap(IntEnum):
    REPEAT = 0
    CLAMP = 1
    MIRROR = 2


@dataclass(frozen=True)
class Texture:
    """An image and whatever mip levels its file stores. Level k measures max(1, size >> k)."""

    width: int
    height: int
    levels: list[NDArray[np.uint8]]
    """RGBA8 [H, W, 4], or if `compressed` BC1 blocks [ceil(H / 4), ceil(W / 4), 8]."""
    compressed: bool = False
    flipped: bool = False
    """Row 0 is the bottom of the picture, so it is sampled at 1 - v."""


@dataclass(frozen=True)
class Material:
    texture: int | None = None
    """Index into `Mesh.textures`."""
    colour: tuple[float, float, float] = (1.0, 1.0, 1.0)
    wrap: tuple[Wrap, Wrap] = (Wrap.REPEAT, Wrap.REPEAT)
    nearest: bool = False
    mipmaps: bool = True


@dataclass(frozen=True)
class Mesh:
    triangles: NDArray[np.float32]
    """[T, 3, 3]; counter-clockwise from the front."""
    uvs: NDArray[np.float32]
    """[T, 3, 2], with texture transforms applied; v = 0 is the top of the picture."""
    colours: NDArray[np.uint8] | None
    """[T, 3, 3] vertex colours, which multiply the material's."""
    material_ids: NDArray[np.int32]
    """[T]"""
    materials: list[Material]
    textures: list[Texture]
    up: Up
    """The file's own up axis."""
    warnings: tuple[str, ...] = ()
    """What will look wrong. The reader logs these; whoever caches a scene should repeat them."""
