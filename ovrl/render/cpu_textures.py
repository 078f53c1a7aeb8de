"""Texture filtering on the CPU, 16 pixels of one material at a time. `gpu_textures` is its twin."""

from numba import float32, int32

from ovrl.render import layout
from ovrl.render.lanes import (
    Lanes,
    Pointer,
    bitset,
    float_bits,
    floats,
    floor,
    gather,
    inlined,
    ints,
    maximum,
    minimum,
    pointer,
    where,
)
from ovrl.scenes.mesh import Wrap

Colour = tuple[Lanes, Lanes, Lanes]


@inlined
def _fold(u: Lanes, wrap: int) -> Lanes:
    """A texture coordinate brought into [0, 1], even from NaN."""
    if wrap == Wrap.REPEAT:
        u = u - floor(u)
    elif wrap == Wrap.MIRROR:
        u = u - 2 * floor(u * 0.5)
        u = minimum(u, 2 - u)
    return minimum(maximum(u, 0), 1)


@inlined
def _neighbours(u: Lanes, size: Lanes, wrap: int, nearest: int) -> tuple[Lanes, Lanes, Lanes]:
    """The texels on either side of `u`, and the second one's share."""
    position = u * size + 0.5
    after = ints(position)
    share = position - after
    if nearest:
        share = where(share >= 0.5, 1.0, 0.0)
    if wrap == Wrap.REPEAT:
        return where(after > 0, after, size) - 1, where(after < size, after, 0), share
    return maximum(after - 1, 0), minimum(after, size - 1), share


@inlined
def _add_plain_texel(total: Colour, weight: Lanes, texels: Pointer, at: Lanes) -> Colour:
    word = gather(texels, at)
    return (
        total[0] + weight * (word & 255),
        total[1] + weight * (word >> 8 & 255),
        total[2] + weight * (word >> 16 & 255),
    )


@inlined
def _add_bc1_texel(total: Colour, weight: Lanes, texels: Pointer, at: Lanes, x: Lanes, y: Lanes) -> Colour:
    ends = gather(texels, at)
    code = gather(texels, at + 1) >> ((y & 3) << 3 | (x & 3) << 1) & 3
    first, second = ends & 0xFFFF, ends >> 16 & 0xFFFF
    thirds = first > second  # otherwise code 2 is the mean and code 3 is black
    share = where(code < 2, code, where(thirds, (code - 1) * (1 / 3), 0.5))
    weight = where(thirds | (code < 3), weight, 0)
    b = weight * share
    a = weight - b
    return (
        total[0] + (a * (first >> 11) + b * (second >> 11)) * (255 / 31),
        total[1] + (a * (first >> 5 & 63) + b * (second >> 5 & 63)) * (255 / 63),
        total[2] + (a * (first & 31) + b * (second & 31)) * (255 / 31),
    )


@inlined
def material_colour(scene: int, material_address: int, s: Lanes, t: Lanes, footprint: Lanes) -> Colour:
    """Trilinear RGB in [0, 255]. `footprint` is the square of a pixel's length in texels."""
    material = pointer(material_address, int32)
    texels = pointer(scene + material[layout.TEXELS_AT] * (4 * layout.LINE_WORDS), int32)
    wrap_s, wrap_t, nearest = material[layout.WRAP], material[layout.WRAP + 1], material[layout.NEAREST]
    s, t = _fold(s, wrap_s), _fold(t, wrap_t)
    # A float's bits are a piecewise linear log2, which is what OpenGL drivers use too.
    detail = minimum((float_bits(maximum(footprint, 1)) - 0x3F800000) * (0.5 / 2**23), material[layout.LAST_LEVEL])
    level = ints(detail)
    coarse_share = detail - level
    weight = 1 - coarse_share
    total = floats(0), floats(0), floats(0)
    for _ in range(2 if bitset(coarse_share > 0) else 1):
        start = gather(material, level + layout.LEVELS_AT)
        width = maximum(material[layout.WIDTH] >> level, 1)
        left, right, right_share = _neighbours(s, width, wrap_s, nearest)
        top, bottom, bottom_share = _neighbours(t, maximum(material[layout.HEIGHT] >> level, 1), wrap_t, nearest)
        for corner in range(4):
            x, across = (right, right_share) if corner & 1 else (left, 1 - right_share)
            y, down = (bottom, bottom_share) if corner & 2 else (top, 1 - bottom_share)
            if material[layout.COMPRESSED]:
                block = (y >> 2) * (width + 3 >> 2) + (x >> 2)
                total = _add_bc1_texel(total, weight * down * across, texels, start + 2 * block, x, y)
            else:
                total = _add_plain_texel(total, weight * down * across, texels, start + y * width + x)
        level, weight = minimum(level + 1, material[layout.LAST_LEVEL]), coarse_share
    factor = pointer(material_address + 4 * layout.COLOUR, float32)
    return total[0] * factor[0], total[1] * factor[1], total[2] * factor[2]
