"""Turns a mesh into the array that both kernels read. `layout` describes it.

Shapes: T triangles, M materials, H x W texels.
"""

import itertools
import json
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ovrl.errors import OvrlError
from ovrl.render import layout
from ovrl.render.bvh import build_bvh
from ovrl.scenes.mesh import Mesh, Texture

Words = NDArray[np.int32]

_WHITE = Texture(1, 1, [np.full((1, 1, 4), 255, np.uint8)])
_MAX_METRES = 1e9


def pack(mesh: Mesh) -> Words:
    _check(mesh)
    count = len(mesh.triangles)
    bvh = build_bvh(np.asarray(mesh.triangles, np.float32))
    textures = {m.texture: _WHITE if m.texture is None else mesh.textures[m.texture] for m in mesh.materials}
    mipmapped = {material.texture for material in mesh.materials if material.mipmaps}
    level_starts = {key: _level_starts(texture, key in mipmapped) for key, texture in textures.items()}
    warnings = json.dumps(mesh.warnings).encode()

    sizes = [
        layout.HEADER_WORDS + bvh.nodes_M16.size,
        count * layout.TRIANGLE_WORDS,
        0 if mesh.colours is None else 3 * count,
        count,
        len(mesh.materials) * layout.MATERIAL_WORDS,
        len(warnings) // 4 + 1,
        *(starts[-1] for starts in level_starts.values()),
    ]
    offsets = itertools.accumulate(size + -size % layout.LINE_WORDS for size in sizes)
    triangles_at, colours_at, order_at, materials_at, warnings_at, *texture_starts, total = offsets
    texels_at = dict(zip(textures, texture_starts, strict=True))
    words = _aligned_zeros(total)

    words[layout.VERSION_WORD], words[layout.UP_IS_Z] = layout.VERSION, mesh.up == "z"
    words[layout.TRIANGLE_COUNT] = count
    words[layout.TRIANGLES_AT], words[layout.ORDER_AT] = triangles_at, order_at
    words[layout.MATERIALS_AT] = materials_at
    words[layout.WARNINGS_AT], words[layout.WARNINGS_BYTES] = warnings_at, len(warnings)
    words[warnings_at:].view(np.uint8)[: len(warnings)] = np.frombuffer(warnings, np.uint8)
    words[layout.HEADER_WORDS : triangles_at] = bvh.nodes_M16.ravel()
    words[order_at:][:count] = bvh.order_T
    _write_triangles(words[triangles_at:colours_at].reshape(count, -1), mesh, bvh.order_T)
    if mesh.colours is not None:
        words[layout.COLOURS_AT] = colours_at
        words[colours_at:][: 3 * count].view(np.uint8).reshape(count, 3, 4)[..., :3] = mesh.colours[bvh.order_T]
    records_M = words[materials_at:warnings_at].reshape(-1, layout.MATERIAL_WORDS)
    for record, material in zip(records_M, mesh.materials, strict=True):
        texture, starts = textures[material.texture], level_starts[material.texture][:-1]
        record[layout.TEXELS_AT] = texels_at[material.texture] // layout.LINE_WORDS
        record[layout.WIDTH], record[layout.HEIGHT] = texture.width, texture.height
        record[layout.LAST_LEVEL] = len(starts) - 1 if material.mipmaps else 0
        record[layout.WRAP :][:2] = material.wrap
        record[layout.NEAREST], record[layout.COMPRESSED] = material.nearest, texture.compressed
        record[layout.COLOUR :][:3].view(np.float32)[:] = material.colour
        record[layout.LEVELS_AT :][: len(starts)] = starts
    for key, texture in textures.items():
        for (start, end), level in zip(itertools.pairwise(level_starts[key]), _levels(texture), strict=False):
            words[texels_at[key] :][start:end].view(np.uint8).reshape(level.shape)[:] = level
    return words


def _aligned_zeros(count: int) -> Words:
    """Starts on a cache line, so that no node or triangle lies across two."""
    words = np.zeros(count + layout.LINE_WORDS, np.int32)
    return words[-(words.ctypes.data // 4) % layout.LINE_WORDS :][:count]


def _write_triangles(records_T16: Words, mesh: Mesh, order_T: Words) -> None:
    material_ids_T = mesh.material_ids[order_T]
    uvs_T32 = np.take(mesh.uvs, order_T, axis=0)
    flipped_M = np.array([m.texture is not None and mesh.textures[m.texture].flipped for m in mesh.materials])
    np.subtract(1, uvs_T32[..., 1], out=uvs_T32[..., 1], where=flipped_M[material_ids_T, None])
    floats_T16 = records_T16.view(np.float32)
    floats_T16[:, : layout.TRIANGLE_UVS] = np.take(mesh.triangles, order_T, axis=0).reshape(-1, 9)
    floats_T16[:, layout.TRIANGLE_UVS : layout.TRIANGLE_MATERIAL] = uvs_T32.reshape(-1, 6)
    records_T16[:, layout.TRIANGLE_MATERIAL] = material_ids_T


def _level_shape(texture: Texture, level: int) -> tuple[int, int, int]:
    height, width = max(1, texture.height >> level), max(1, texture.width >> level)
    return ((height + 3) // 4, (width + 3) // 4, 8) if texture.compressed else (height, width, 4)


def _level_starts(texture: Texture, mipmapped: bool) -> list[int]:
    """Each level's offset in words, then the end. As in habitat-sim, only a lone plain level gets a made chain."""
    count = max(texture.width, texture.height).bit_length() if mipmapped else 1
    if texture.compressed or len(texture.levels) > 1:
        count = min(count, len(texture.levels))
    shapes = (_level_shape(texture, level) for level in range(count))
    return list(itertools.accumulate((rows * columns * size // 4 for rows, columns, size in shapes), initial=0))


def _levels(texture: Texture) -> Iterator[NDArray[np.uint8]]:
    """The stored levels, then ever smaller averages of the first."""
    yield from texture.levels
    # As RGBA, Pillow would weigh colours by their alpha, which rendering ignores.
    size, texels_HW4 = (texture.width, texture.height), np.ascontiguousarray(texture.levels[0])
    image = Image.frombuffer("RGBX", size, texels_HW4, "raw", "RGBX", 0, 1)
    while True:
        if image.width % 2 == image.height % 2 == 0:
            image = image.reduce(2)
        else:
            image = image.resize((max(1, image.width // 2), max(1, image.height // 2)), Image.Resampling.BOX)
        yield np.asarray(image)


def _check(mesh: Mesh) -> None:
    """The kernels check no bounds, so whatever becomes an address is checked here."""
    count = len(mesh.triangles)
    if not 0 < count <= layout.MAX_TRIANGLES:
        raise OvrlError(f"the mesh has {count:,} triangles; give one with 1 to {layout.MAX_TRIANGLES:,}.")
    for name, shape in (("triangles", (3, 3)), ("uvs", (3, 2)), ("colours", (3, 3)), ("material_ids", ())):
        if (array := getattr(mesh, name)) is not None and array.shape != (count, *shape):
            raise OvrlError(f"the mesh's {name} have shape {array.shape}; give {(count, *shape)}.")
    if not np.abs(mesh.triangles).max() <= _MAX_METRES:
        raise OvrlError(f"the mesh has a corner that is NaN or beyond {_MAX_METRES:g} m; export it again, in metres.")
    if mesh.material_ids.min() < 0 or mesh.material_ids.max() >= len(mesh.materials):
        raise OvrlError(f"the mesh has {len(mesh.materials)} materials, but a triangle names another; renumber them.")
    if any(m.texture is not None and not 0 <= m.texture < len(mesh.textures) for m in mesh.materials):
        raise OvrlError(f"the mesh has {len(mesh.textures)} textures, but a material names another; renumber them.")
    for number, texture in enumerate(mesh.textures):
        name = f"texture {number} ({texture.width} x {texture.height})"
        if min(texture.width, texture.height) < 1 or max(texture.width, texture.height) > layout.MAX_TEXTURE_SIDE:
            raise OvrlError(f"{name} is outside 1 to {layout.MAX_TEXTURE_SIDE:,} px a side; resize it.")
        shapes = [level.shape for level in texture.levels]
        expected = [_level_shape(texture, level) for level in range(max(1, len(shapes)))]
        if shapes != expected:
            raise OvrlError(f"{name} has levels of shape {shapes}; give {expected}.")
