"""Texture filtering on a GPU, where each pixel has its own material. `cpu_textures` is its twin."""

import triton
import triton.language as tl

from ovrl.render import layout
from ovrl.scenes.mesh import Wrap

# Triton reads only constexpr globals, and keys its cache by their values.
TEXELS_AT, LINE_WORDS = tl.constexpr(layout.TEXELS_AT), tl.constexpr(layout.LINE_WORDS)
WIDTH, HEIGHT = tl.constexpr(layout.WIDTH), tl.constexpr(layout.HEIGHT)
LAST_LEVEL, LEVELS_AT = tl.constexpr(layout.LAST_LEVEL), tl.constexpr(layout.LEVELS_AT)
WRAP, REPEAT, MIRROR = tl.constexpr(layout.WRAP), tl.constexpr(Wrap.REPEAT.value), tl.constexpr(Wrap.MIRROR.value)
NEAREST, COMPRESSED = tl.constexpr(layout.NEAREST), tl.constexpr(layout.COMPRESSED)
COLOUR = tl.constexpr(layout.COLOUR)


@triton.jit
def load_float(word: tl.tensor) -> tl.tensor:
    return tl.load(word).to(tl.float32, bitcast=True)


@triton.jit
def _fold(u: tl.tensor, wrap: tl.tensor) -> tl.tensor:
    """A texture coordinate brought into [0, 1], even from NaN."""
    doubled = u - 2 * tl.floor(u * 0.5)
    u = tl.where(wrap == REPEAT, u - tl.floor(u), tl.where(wrap == MIRROR, tl.minimum(doubled, 2 - doubled), u))
    return tl.where(u > 0, tl.minimum(u, 1.0), 0.0)


@triton.jit
def _neighbours(u: tl.tensor, size: tl.tensor, wrap: tl.tensor, nearest: tl.tensor) -> tl.tuple:
    """The texels on either side of `u`, and the second one's share."""
    position = u * size + 0.5
    after = position.to(tl.int32)
    share = position - after
    before = tl.where(after > 0, after - 1, tl.where(wrap == REPEAT, size - 1, 0))
    after = tl.where(after < size, after, tl.where(wrap == REPEAT, 0, size - 1))
    return before, after, tl.where(nearest, (share >= 0.5).to(tl.float32), share)


@triton.jit
def _texel(texels: tl.tensor, x: tl.tensor, y: tl.tensor, width: tl.tensor, compressed: tl.tensor) -> tl.tuple:
    at = texels + tl.where(compressed, 2 * ((y >> 2) * (width + 3 >> 2) + (x >> 2)), y * width + x)
    word = tl.load(at)
    code = tl.load(at + 1, mask=compressed, other=0) >> ((y & 3) << 3 | (x & 3) << 1) & 3
    first, second = word & 0xFFFF, word >> 16 & 0xFFFF
    thirds = first > second  # otherwise code 2 is the mean and code 3 is black
    b = tl.where(code < 2, code.to(tl.float32), tl.where(thirds, (code - 1) * (1 / 3), (3 - code) * 0.5))
    a = tl.where(thirds | (code < 3), 1 - b, 0.0)
    return (
        tl.where(compressed, (a * (first >> 11) + b * (second >> 11)) * (255 / 31), word & 255),
        tl.where(compressed, (a * (first >> 5 & 63) + b * (second >> 5 & 63)) * (255 / 63), word >> 8 & 255),
        tl.where(compressed, (a * (first & 31) + b * (second & 31)) * (255 / 31), word >> 16 & 255),
    )


@triton.jit
def material_colour(
    scene: tl.tensor, material: tl.tensor, s: tl.tensor, t: tl.tensor, footprint: tl.tensor
) -> tl.tuple:
    """Trilinear RGB in [0, 255]. `footprint` is the square of a pixel's length in texels."""
    texture = scene + tl.load(material + TEXELS_AT).to(tl.int64) * LINE_WORDS
    wrap_s, wrap_t, last_level = tl.load(material + WRAP), tl.load(material + WRAP + 1), tl.load(material + LAST_LEVEL)
    nearest, compressed = tl.load(material + NEAREST) != 0, tl.load(material + COMPRESSED) != 0
    s, t = _fold(s, wrap_s), _fold(t, wrap_t)
    bits = tl.where(footprint > 1, footprint, 1.0).to(tl.int32, bitcast=True)
    detail = tl.minimum((bits - 0x3F800000) * (0.5 / 8388608), last_level.to(tl.float32))
    level = detail.to(tl.int32)
    weight = 1 - (detail - level)
    red, green, blue = s * 0, s * 0, s * 0
    for _ in tl.static_range(2):
        texels = texture + tl.load(material + LEVELS_AT + level)
        width = tl.maximum(tl.load(material + WIDTH) >> level, 1)
        height = tl.maximum(tl.load(material + HEIGHT) >> level, 1)
        left, right, right_share = _neighbours(s, width, wrap_s, nearest)
        top, bottom, bottom_share = _neighbours(t, height, wrap_t, nearest)
        for corner in tl.static_range(4):
            x = right if corner % 2 == 1 else left
            y = bottom if corner >= 2 else top
            across = right_share if corner % 2 == 1 else 1 - right_share
            share = weight * (bottom_share if corner >= 2 else 1 - bottom_share) * across
            r, g, b = _texel(texels, x, y, width, compressed)
            red, green, blue = red + share * r, green + share * g, blue + share * b
        level, weight = tl.minimum(level + 1, last_level), 1 - weight
    factor = material + COLOUR
    return red * load_float(factor), green * load_float(factor + 1), blue * load_float(factor + 2)
