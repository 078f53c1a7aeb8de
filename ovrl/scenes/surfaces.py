"""What every format's reader returns: surfaces in the file's own frame, and images not yet decoded.

Shapes: T triangles, V vertices, C components.
"""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ovrl.errors import OvrlError
from ovrl.scenes.mesh import Material


@dataclass(frozen=True)
class Surface:
    """Triangles that share a material."""

    corners_T33: NDArray[np.float32]
    material: int = 0
    uvs_T32: NDArray[np.float32] | None = None
    colours_T33: NDArray[np.float32] | None = None
    """From 0 to 1."""


@dataclass(frozen=True)
class EncodedImage:
    label: str
    """Names the image in messages."""
    data: bytes | memoryview


@dataclass
class Contents:
    surfaces: list[Surface] = field(default_factory=list)
    materials: list[Material] = field(default_factory=lambda: [Material()])
    """The first is the plain white one; `Material.texture` indexes `images`."""
    images: list[EncodedImage] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def at_corners(path: Path, values_VC: NDArray[Any], faces_T3: NDArray[Any]) -> NDArray[Any]:
    """[T, 3, C]: each corner's copy of a vertex attribute."""
    if faces_T3.size and not 0 <= faces_T3.min() <= faces_T3.max() < len(values_VC):
        raise OvrlError(f"{path} has a face that names a vertex beyond its {len(values_VC):,}; export it again.")
    # `take` is several times faster, but first copies all of an interleaved array, which many surfaces may share.
    return values_VC.take(faces_T3, axis=0) if len(values_VC) <= faces_T3.size else values_VC[faces_T3]


def as_fractions(values: NDArray[Any]) -> NDArray[np.float32]:
    """Integers as shares of their type's range; floats as they are."""
    if values.dtype.kind == "f":
        return values.astype(np.float32, copy=False)
    return np.maximum(values.astype(np.float32) / np.float32(np.iinfo(values.dtype).max), np.float32(-1))


def from_bottom_left(uvs_T32: NDArray[Any]) -> NDArray[np.float32]:
    """OBJ and PLY count v from the bottom of the picture."""
    return np.asarray(uvs_T32 * [1, -1] + [0, 1], np.float32)
